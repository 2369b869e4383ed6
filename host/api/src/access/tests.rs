use k8s_openapi::api::networking::v1::NetworkPolicy;
use serde_json::{Value, json};

use super::*;
use crate::{Entries, keys, serving::Revision};

fn yaml<T: serde::de::DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap()
}

fn revision() -> Revision {
    let labels = json!({keys::SERVICE: "app", keys::ROUTING_STATE: "active", "tier": "back"});
    let spec = json!({"containers": [{"name": "app", "ports": [{"name": "h2c", "containerPort": 9000}]}]});
    let metadata = json!({"namespace": "team", "name": "app-00001", "labels": labels});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

fn policy(name: &str, spec: &str) -> NetworkPolicy {
    serde_json::from_value(json!({"metadata": {"namespace": "team", "name": name}, "spec": yaml::<Value>(spec)}))
        .unwrap()
}

fn workload(namespace: &str, service_account: &str, labels: &str) -> Workload {
    Workload {
        namespace: namespace.into(),
        service_account: service_account.into(),
        labels: (&yaml::<Entries>(labels)).into(),
    }
}

fn isolation(policies: &[NetworkPolicy]) -> Option<Isolation> {
    Isolation::of(&revision(), &Vec::from_iter(policies.iter().cloned().map(IngressPolicy::from)))
}

/// The names of those that the policies let in.
fn admitted(policies: &[NetworkPolicy]) -> String {
    let callers = [
        ("own", "10.0.0.1", Some(("team", "{}", "{role: web}"))),
        ("job", "10.0.0.2", Some(("team", "{}", "{roles: web}"))),
        ("shop", "10.0.1.1", Some(("shop", "{env: live}", "{role: web}"))),
        ("lab", "fd00::1", Some(("lab", "{env: test}", "{role: cron}"))),
        ("node", "192.168.0.1", None),
    ];
    let Some(isolation) = isolation(policies) else { return "open".into() };
    let admitted = callers.iter().filter(|(_, address, pod)| {
        let pod = pod.map(|(namespace, labels, own)| {
            (workload(namespace, "default", own), Labels::from(&yaml::<Entries>(labels)))
        });
        isolation.admits(Caller { address: address.parse().unwrap(), pod: pod.as_ref().map(|(one, two)| (one, two)) })
    });
    Vec::from_iter(admitted.map(|(name, ..)| *name)).join(" ")
}

#[test]
fn policy_isolates_the_pods_that_a_revision_will_have() {
    assert_eq!(admitted(&[]), "open");
    for (spec, expected) in [
        ("{podSelector: {}}", ""),
        ("{policyTypes: [Ingress, Egress]}", ""),
        ("{podSelector: {}, policyTypes: [Egress]}", "open"),
        ("{podSelector: {matchLabels: {serving.knative.dev/service: app, tier: back}}}", ""),
        ("{podSelector: {matchLabels: {serving.knative.dev/revision: app-00001, app: app-00001}}}", ""),
        ("{podSelector: {matchLabels: {serving.knative.dev/service: other}}}", "open"),
        ("{podSelector: {matchLabels: {serving.knative.dev/routingState: active}}}", "open"),
    ] {
        assert_eq!(admitted(&[policy("one", spec)]), expected, "{spec}");
    }
    let mut elsewhere = policy("one", "{podSelector: {}}");
    elsewhere.metadata.namespace = Some("shop".into());
    assert_eq!(admitted(&[elsewhere]), "open");
}

#[test]
fn peers_admit_by_selectors_and_addresses() {
    for (from, expected) in [
        ("", "open"),
        ("{}", ""),
        ("{podSelector: {}}", "own job"),
        ("{podSelector: {matchLabels: {role: web}}}", "own"),
        ("{namespaceSelector: {}}", "own job shop lab"),
        ("{namespaceSelector: {matchLabels: {env: live}}}", "shop"),
        ("{namespaceSelector: {}, podSelector: {matchLabels: {role: web}}}", "own shop"),
        ("{namespaceSelector: {matchLabels: {env: test}}}, {podSelector: {matchLabels: {role: web}}}", "own lab"),
        ("{namespaceSelector: {matchExpressions: [{key: env, operator: In, values: [live, test]}]}}", "shop lab"),
        ("{namespaceSelector: {matchExpressions: [{key: env, operator: NotIn, values: [live]}]}}", "own job lab"),
        ("{podSelector: {matchExpressions: [{key: role, operator: Exists}]}}", "own"),
        ("{podSelector: {matchExpressions: [{key: role, operator: DoesNotExist}]}}", "job"),
        ("{podSelector: {matchExpressions: [{key: role, operator: Near}]}}", ""),
        ("{ipBlock: {cidr: 0.0.0.0/0}}", "own job shop node"),
        ("{ipBlock: {cidr: 10.0.0.0/8, except: [10.0.1.0/24, 10.0.0.2/32]}}", "own"),
        ("{ipBlock: {cidr: 10.0.0.0/8, except: [nonsense]}}", ""),
        ("{ipBlock: {cidr: 'fd00::/8'}}", "lab"),
    ] {
        assert_eq!(admitted(&[policy("one", &format!("{{ingress: [{{from: [{from}]}}]}}"))]), expected, "{from}");
    }
}

#[test]
fn rule_counts_only_for_the_apps_port() {
    for (ports, counts) in [
        ("", true),
        ("{protocol: TCP}", true),
        ("{port: 8012}, {port: 9000}", true),
        ("{port: user-port}", true),
        ("{port: 8000, endPort: 9000}", true),
        ("{port: 8000, endPort: 8999}", false),
        ("{port: 80}", false),
        ("{port: h2c}", false),
        ("{port: 9000, protocol: UDP}", false),
    ] {
        let found = admitted(&[policy("one", &format!("{{ingress: [{{ports: [{ports}]}}]}}"))]);
        assert_eq!(found, if counts { "open" } else { "" }, "{ports}");
    }
}

#[test]
fn policies_add_up_but_ebbs_own_is_left_out() {
    let (closed, own_pods) = (policy("deny", "{}"), policy("allow", "{ingress: [{from: [{podSelector: {}}]}]}"));
    assert_eq!(admitted(&[closed.clone(), own_pods.clone()]), "own job");
    let isolation = isolation(&[closed, own_pods.clone()]).unwrap();
    assert_eq!(isolation.description, "the NetworkPolicies allow, deny");

    let mut written =
        policy(&policy_name("app"), "{ingress: [{from: [{namespaceSelector: {matchLabels: {env: test}}}]}]}");
    written.metadata.labels = Some([(keys::SERVICE.into(), "app".into())].into());
    assert_eq!(admitted(&[written.clone()]), "open");
    assert_eq!(admitted(&[written.clone(), own_pods]), "own job");
    written.metadata.name = Some("copy".into());
    assert_eq!(admitted(&[written]), "lab");
}

#[test]
fn policy_past_the_limit_admits_nobody_and_says_why() {
    let with_peers = |count| {
        let mut policy = policy("large", "{ingress: [{from: [{podSelector: {}}]}]}");
        let from = policy.spec.as_mut().unwrap().ingress.as_mut().unwrap()[0].from.as_mut().unwrap();
        from.resize(count, from[0].clone());
        [policy]
    };
    assert_eq!(admitted(&with_peers(isolation::MAX_PEERS)), "own job");
    let too_large = with_peers(isolation::MAX_PEERS + 1);
    assert_eq!(admitted(&too_large), "");
    assert!(isolation(&too_large).unwrap().description.contains("at most 5000"));
}

#[test]
fn allowed_callers_are_namespaces_and_service_accounts() {
    let annotations = Entries::from([(keys::ALLOW_CALLERS.into(), "shop, batch/mailer,\n".into())]);
    let callers = AccessRules::parse(&annotations).ok().and_then(|rules| rules.callers).unwrap();
    for (namespace, account, expected) in
        [("shop", "any", true), ("batch", "mailer", true), ("batch", "default", false), ("team", "mailer", false)]
    {
        assert_eq!(callers.admits(&workload(namespace, account, "{}")), expected, "{namespace}/{account}");
    }
}
