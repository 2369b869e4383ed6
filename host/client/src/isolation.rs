//! Finds the Services whose callers the proxy will check against NetworkPolicies, for `ebb doctor` and `ebb migrate`.
//! Also finds the Services whose pods in standby those policies close to the proxy.

use std::collections::{BTreeMap, BTreeSet};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    access::{IngressPolicy, Isolation, Labels, Peer},
    keys,
    serving::{Revision, RevisionTemplate, RoutingState},
    standby::{self, WAKE_PORT},
};
use k8s_openapi::api::{core::v1::Namespace, networking::v1::NetworkPolicy};
use kube::{Api, Client, ResourceExt, api::ListParams};
use serde::Deserialize;
use serde_json::Value;

use crate::kinds::SERVING;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

const EVENTING_NAMESPACE: &str = "knative-eventing";

const RULE_FOR_CALLERS: &str = "For each namespace that calls, add this rule to spec.ingress of a policy: \
    {from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NAMESPACE}}}]}. \
    Or set enforce-network-policies to Disabled in config-network.";

/// What decides whom a Service admits.
#[derive(Default)]
pub struct Inventory {
    policies: Vec<NetworkPolicy>,
    namespaces: Vec<Namespace>,
    revisions: Vec<Revision>,
    /// The namespace and the name of each cluster-local Service.
    private: BTreeSet<(String, String)>,
}

/// The Services of one namespace that the same policies treat alike.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Affected {
    pub namespace: String,
    /// Whether the policies admit any caller that is not ebb's or Knative's own.
    pub admits_callers: bool,
    pub is_private: bool,
    /// Whether Knative Eventing is installed, and the policies leave out its pods, which deliver the events.
    pub refuses_eventing: bool,
    /// The app's port, if the policies keep even the proxy from it.
    closed_port: Option<u16>,
    policies: String,
    services: BTreeSet<String>,
}

/// A Service that can stand by, whose pods the proxies cannot wake by themselves.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct SlowWake {
    pub namespace: String,
    service: String,
    policies: String,
}

impl Inventory {
    /// Adds the policies, the namespaces and the Revisions of a cluster that has any policy.
    pub async fn add_cluster(&mut self, client: &Client, namespace: Option<&str>) -> kube::Result<()> {
        let (all, client) = (ListParams::default(), || client.clone());
        let policies = namespace.map_or_else(|| Api::all(client()), |name| Api::namespaced(client(), name));
        self.policies = or_none(policies.list(&all).await, 404)?;
        if !self.policies.is_empty() {
            // A user of one namespace may have no right to ask.
            self.namespaces = or_none(Api::all(client()).list(&all).await, 403)?;
            let revisions = namespace.map_or_else(|| Api::all(client()), |name| Api::namespaced(client(), name));
            let routed = all.labels(&format!("{}={}", keys::ROUTING_STATE, RoutingState::Active.label()));
            self.revisions.extend(or_none::<Revision>(revisions.list(&routed).await, 404)?);
        }
        Ok(())
    }

    /// Ignores an object of another kind, and one that is malformed.
    pub fn add_manifest(&mut self, object: &Value) {
        let mut object = object.clone();
        let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) else { return };
        metadata.entry("namespace").or_insert("default".into());
        let is_serving = object["apiVersion"].as_str().is_some_and(|version| version.starts_with(SERVING));
        match object["kind"].as_str() {
            Some("NetworkPolicy") => self.policies.extend(NetworkPolicy::deserialize(&object).ok()),
            Some("Namespace") => self.namespaces.extend(Namespace::deserialize(&object).ok()),
            Some(kind @ ("Service" | "Configuration")) if is_serving => _ = self.add_template(&object, kind),
            _ => {}
        }
    }

    fn add_template(&mut self, parent: &Value, kind: &str) -> Option<()> {
        let (namespace, name) = (parent["metadata"]["namespace"].as_str()?, parent["metadata"]["name"].as_str()?);
        let template = RevisionTemplate::deserialize(&parent["spec"]["template"]).ok()?;
        let mut revision =
            Revision { metadata: template.metadata.unwrap_or_default(), spec: template.spec, status: None };
        revision.metadata.namespace = Some(namespace.into());
        revision.labels_mut().insert(keys::CONFIGURATION.into(), name.into());
        revision.labels_mut().extend((kind == "Service").then(|| (keys::SERVICE.into(), name.into())));
        self.revisions.push(revision);
        if keys::VISIBILITY.0.iter().any(|key| parent["metadata"]["labels"][key] == keys::CLUSTER_LOCAL) {
            self.private.insert((namespace.into(), name.into()));
        }
        Some(())
    }

    pub fn affected(&self) -> Vec<Affected> {
        let (mut groups, (system, others)) = (BTreeMap::<_, BTreeSet<_>>::new(), self.namespace_labels());
        let proxy = proxy_labels();
        let policies = Vec::from_iter(self.policies.iter().cloned().map(IngressPolicy::from));
        let eventing = self.namespaces.iter().find(|namespace| namespace.name_any() == EVENTING_NAMESPACE);
        let eventing = eventing.and_then(|_| others.iter().find(|one| one.get(NAME_LABEL) == Some(EVENTING_NAMESPACE)));
        for revision in &self.revisions {
            let Some(isolation) = Isolation::of(revision, &policies) else { continue };
            let (mut admits_callers, mut admits_proxy) = (false, false);
            for peer in isolation.peers() {
                match peer {
                    Peer::Pods { namespaces: Some(namespaces), pods } if system.satisfy(namespaces) => {
                        admits_proxy |= proxy.satisfy(pods);
                        let is_for_proxy = proxy.satisfy(pods) && !Labels::default().satisfy(pods);
                        admits_callers |= !is_for_proxy && others.iter().any(|other| other.satisfy(namespaces));
                    }
                    Peer::Pods { .. } => admits_callers = true,
                    Peer::Addresses { .. } => (admits_callers, admits_proxy) = (true, true),
                }
            }
            let name = service_name(revision);
            let group = Affected {
                is_private: self.private.contains(&(isolation.namespace.clone(), name.clone())),
                closed_port: (!admits_proxy).then_some(isolation.port),
                refuses_eventing: eventing.is_some_and(|eventing| {
                    !isolation
                        .peers()
                        .any(|peer| matches!(peer, Peer::Pods { namespaces: Some(it), .. } if eventing.satisfy(it)))
                }),
                policies: isolation.description,
                namespace: isolation.namespace,
                admits_callers,
                services: BTreeSet::new(),
            };
            groups.entry(group).or_default().insert(name);
        }
        groups.into_iter().map(|(group, services)| Affected { services, ..group }).collect()
    }

    pub fn slow_wakes(&self) -> BTreeSet<SlowWake> {
        let (proxy, (system, _)) = (proxy_labels(), self.namespace_labels());
        let policies = Vec::from_iter(self.policies.iter().cloned().map(IngressPolicy::from));
        let admits_proxy = |peer: &Peer| match peer {
            Peer::Pods { namespaces, pods } => {
                namespaces.as_ref().is_some_and(|it| system.satisfy(it)) && proxy.satisfy(pods)
            }
            Peer::Addresses { .. } => true,
        };
        let closed = self.revisions.iter().filter(|revision| can_stand_by(revision)).filter_map(|revision| {
            let isolation = Isolation::of_port(revision, policies.iter(), WAKE_PORT, "")?;
            let is_closed = !isolation.peers().any(admits_proxy);
            let Isolation { namespace, description: policies, .. } = isolation;
            is_closed.then(|| SlowWake { namespace, service: service_name(revision), policies })
        });
        closed.collect()
    }

    /// The labels of ebb's namespace, and those of each other one. Of some, only the name may be known.
    fn namespace_labels(&self) -> (Labels, Vec<Labels>) {
        let names = self.revisions.iter().filter_map(ResourceExt::namespace).chain([SYSTEM_NAMESPACE.into()]);
        let selected = self.policies.iter().flat_map(selected_names);
        let mut known = BTreeMap::from_iter(names.chain(selected).map(|name| (name, Entries::new())));
        known.extend(self.namespaces.iter().map(|namespace| (namespace.name_any(), namespace.labels().clone())));
        let mut all = BTreeMap::from_iter(known.into_iter().map(|(name, mut labels)| {
            labels.insert(NAME_LABEL.into(), name.clone());
            (name, Labels::from(&labels))
        }));
        (all.remove(SYSTEM_NAMESPACE).unwrap_or_default(), all.into_values().collect())
    }
}

fn proxy_labels() -> Labels {
    let labels = [("app.kubernetes.io/name".into(), "ebb".into()), (keys::COMPONENT.into(), "proxy".into())];
    Labels::from(&Entries::from(labels))
}

fn service_name(revision: &Revision) -> String {
    revision.labels().get(keys::CONFIGURATION).cloned().unwrap_or_else(|| revision.name_any())
}

/// A template has no status, and says only what it asks for.
fn can_stand_by(revision: &Revision) -> bool {
    match &revision.status {
        Some(status) => status.standby_mode.is_some(),
        None if revision.spec.is_wasm() => false,
        None => {
            revision.annotations().get(standby::MODE).and_then(|text| standby::MODES.parse(text)).flatten().is_some()
        }
    }
}

/// The namespaces that a policy lists by name in an expression.
fn selected_names(policy: &NetworkPolicy) -> impl Iterator<Item = String> {
    let rules = policy.spec.iter().flat_map(|spec| spec.ingress.iter().flatten());
    let selectors =
        rules.flat_map(|rule| rule.from.iter().flatten()).filter_map(|peer| peer.namespace_selector.as_ref());
    let requirements = selectors.flat_map(|selector| selector.match_expressions.iter().flatten());
    requirements.filter(|one| one.key == NAME_LABEL).flat_map(|one| one.values.iter().flatten().cloned())
}

/// No objects if the API server answers with the status `code`.
fn or_none<K: Clone>(list: kube::Result<kube::core::ObjectList<K>>, code: u16) -> kube::Result<Vec<K>> {
    match list {
        Err(kube::Error::Api(status)) if status.code == code => Ok(Vec::new()),
        list => Ok(list?.items),
    }
}

impl Affected {
    pub fn message(&self) -> String {
        let services = Vec::from_iter(self.services.iter().map(|name| format!("{}/{name}", self.namespace))).join(", ");
        let who = if self.admits_callers { "A caller that is not admitted" } else { "Every caller in the cluster" };
        let eventing =
            if self.refuses_eventing { " So do the deliveries from the namespace knative-eventing." } else { "" };
        format!("{who} gets 403 from the cluster-local hosts of {services}, because of {}.{eventing}", self.policies)
    }

    pub fn fix(&self) -> String {
        match self.closed_port {
            None => RULE_FOR_CALLERS.into(),
            Some(port) => format!(
                "{RULE_FOR_CALLERS} A network plugin that enforces policies also needs such a rule for \
                 {SYSTEM_NAMESPACE}, whose proxies connect to port {port}."
            ),
        }
    }
}

impl SlowWake {
    pub fn message(&self) -> String {
        let Self { namespace, service, policies } = self;
        format!(
            "A wake of {namespace}/{service} from standby goes through the controller and takes about a second, since \
             the proxies may not connect to port {WAKE_PORT} of its pods under {policies}."
        )
    }

    pub fn fix(&self) -> String {
        format!(
            "Add this rule to spec.ingress of a policy: {{from: [{{namespaceSelector: {{matchLabels: {{{NAME_LABEL}: \
             {SYSTEM_NAMESPACE}}}}}}}], ports: [{{port: {WAKE_PORT}}}]}}."
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn affected(rule: &str) -> Vec<Affected> {
        inventory(rule).affected()
    }

    fn inventory(rule: &str) -> Inventory {
        let service = |name: &str| {
            let annotations = json!({standby::MODE: if name == "two" { "none" } else { "paused" }});
            let template =
                json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"image": "app"}]}});
            json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": name}, "spec": {"template": template}})
        };
        let selector =
            json!({"matchExpressions": [{"key": keys::SERVICE, "operator": "In", "values": ["one", "two"]}]});
        let spec = json!({"podSelector": selector, "ingress": [serde_saphyr::from_str::<Value>(rule).unwrap()]});
        let mut inventory = Inventory::default();
        for object in ["one", "two", "open"].map(service).into_iter().chain([
            json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": "in"}, "spec": spec}),
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": SYSTEM_NAMESPACE, "labels": {"system": "yes"}}}),
            json!(["no manifest"]),
        ]) {
            inventory.add_manifest(&object);
        }
        inventory
    }

    #[test]
    fn service_that_stands_by_needs_the_wake_port_open_to_the_proxy() {
        let closed = inventory("{ports: [{port: 8080}]}").slow_wakes();
        let [found] = Vec::from_iter(&closed)[..] else { panic!("only `one` stands by and is selected") };
        assert!(found.message().contains("default/one"), "{}", found.message());

        let fix = found.fix();
        let rule = fix[fix.find('{').unwrap()..].trim_end_matches('.');
        assert!(inventory(rule).slow_wakes().is_empty());
        assert_eq!(inventory(&rule.replace(SYSTEM_NAMESPACE, "shop")).slow_wakes().len(), 1);
    }

    #[test]
    fn eventing_is_named_where_it_is_installed_and_not_admitted() {
        for (admitted, is_named) in [("shop", true), (EVENTING_NAMESPACE, false)] {
            let mut inventory =
                inventory(&format!("from: [{{namespaceSelector: {{matchLabels: {{{NAME_LABEL}: {admitted}}}}}}}]"));
            inventory.add_manifest(
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": EVENTING_NAMESPACE}}),
            );
            assert_eq!(inventory.affected()[0].message().contains(EVENTING_NAMESPACE), is_named);
        }
    }

    #[test]
    fn policy_that_admits_only_the_proxy_is_told_apart_from_one_that_admits_callers() {
        let system = "{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: knative-serving}}}";
        let listed = "{key: kubernetes.io/metadata.name, operator: In, values: [knative-serving, shop]}";
        for (from, ports, admits_callers, closed_port) in [
            (system.into(), "", false, None),
            ("{namespaceSelector: {matchLabels: {system: 'yes'}}}".into(), "", false, None),
            (
                "{namespaceSelector: {}, podSelector: {matchLabels: {app.kubernetes.io/component: proxy}}}".into(),
                "",
                false,
                None,
            ),
            (system.into(), "{port: 8012}", false, Some(8080)),
            (format!("{system}, {{podSelector: {{}}}}"), "", true, None),
            (format!("{{namespaceSelector: {{matchExpressions: [{listed}]}}}}"), "", true, None),
            ("{namespaceSelector: {matchLabels: {env: live}}}".into(), "", true, Some(8080)),
        ] {
            let [found] = &affected(&format!("{{from: [{from}], ports: [{ports}]}}"))[..] else { panic!("{from}") };
            assert_eq!((found.admits_callers, found.closed_port), (admits_callers, closed_port), "{from}");
            assert!(found.message().ends_with("of default/one, default/two, because of the NetworkPolicy in."));
        }
        assert!(affected("{}").is_empty());
    }
}
