//! Checks of the shared runners, and of the Wasm revisions that NetworkPolicies keep out of them.

use std::collections::{BTreeMap, BTreeSet};

use ebb_api::{
    keys,
    pod::Pod,
    serving::{Revision, RoutingState},
    status::HasConditions,
    wasm::{SHARED_RUNNER, runner},
};
use ebb_kube::Key;
use kube::{Api, Client, ResourceExt, api::ListParams};

use super::finding::{Finding, Findings, fault, good};

pub async fn check(client: &Client) -> Findings {
    let routed = ListParams::default().labels(&format!("{}={}", keys::ROUTING_STATE, RoutingState::Active.label()));
    let revisions = Api::<Revision>::all(client.clone()).list(&routed).await?.items;
    let pods = Api::<Pod>::all(client.clone()).list(&ListParams::default().labels(runner::SELECTOR)).await?.items;
    Ok(judge(&revisions, &pods))
}

/// Finds nothing where there is no Wasm revision.
fn judge(revisions: &[Revision], pods: &[Pod]) -> Vec<Finding> {
    let namespaces = BTreeSet::from_iter(revisions.iter().filter(|it| it.is_shared()).filter_map(Revision::namespace));
    let mut findings = Vec::from_iter(namespaces.iter().filter_map(|namespace| without_runner(namespace, pods)));
    match namespaces.len() {
        count if count == 0 || !findings.is_empty() => {}
        1 => findings.push(good("The shared runner of 1 namespace is ready.")),
        count => findings.push(good(format!("The shared runners of {count} namespaces are ready."))),
    }

    let mut kept_out = BTreeMap::<_, Vec<_>>::new();
    for revision in revisions {
        let sharing = revision.condition(SHARED_RUNNER);
        if sharing.is_false() && sharing.reason == "NetworkPolicy" {
            kept_out.entry(sharing.message).or_default().push(Key::of(revision).to_string());
        }
    }
    findings.extend(kept_out.into_iter().map(|(why, names)| good(format!("{}: {why}", names.join(", ")))));
    findings
}

fn without_runner(namespace: &str, pods: &[Pod]) -> Option<Finding> {
    let own = || pods.iter().filter(|pod| pod.metadata.namespace.as_deref() == Some(namespace));
    if own().any(Pod::is_ready) {
        return None;
    }
    let why = own().find_map(|pod| {
        let mut containers = pod.status.container_statuses.iter();
        pod.why_unschedulable().or(containers.find_map(|one| one.state.waiting.as_ref()?.message.as_deref()))
    });
    Some(fault(
        format!("The shared runner of the namespace {namespace} has no ready pod. {}", why.unwrap_or_default()),
        format!(
            "A new runner is ready once it has compiled every component. If this lasts, read `ebb status -n {namespace}` \
             and `kubectl -n {namespace} describe deployment {}`.",
            runner::NAME
        ),
    ))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::{super::finding::Health, *};

    #[test]
    fn a_namespace_needs_a_ready_runner_only_for_shared_revisions() {
        let revision = |status: Value| {
            let metadata = json!({"namespace": "shop", "name": "app"});
            from_value(json!({"metadata": metadata, "spec": {"containers": []}, "status": status})).unwrap()
        };
        let pod = |namespace, condition: Value| {
            from_value(json!({"metadata": {"namespace": namespace}, "status": {"conditions": [condition]}})).unwrap()
        };
        let (shared, ready) = (json!({"isolation": "shared"}), json!({"type": "Ready", "status": "True"}));
        let pending =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "No room."});
        let own_pods = |reason| {
            let condition = json!({"type": SHARED_RUNNER, "status": "False", "reason": reason, "message": "Selected."});
            json!({"isolation": "pod", "conditions": [condition]})
        };
        for (status, pods, expected) in [
            (shared.clone(), vec![pod("shop", ready.clone())], Some((Health::Ok, "1 namespace is ready"))),
            (shared, vec![pod("other", ready), pod("shop", pending)], Some((Health::Fault, "no ready pod. No room."))),
            (own_pods("NetworkPolicy"), vec![], Some((Health::Ok, "shop/app: Selected."))),
            (own_pods("Requested"), vec![], None),
        ] {
            let findings = judge(&[revision(status)], &pods);
            assert_eq!(findings.len(), expected.iter().len(), "{:?}", expected.map(|(_, words)| words));
            for (finding, (state, words)) in findings.iter().zip(expected) {
                assert!(finding.state == state && finding.message.contains(words), "{}", finding.message);
            }
        }
    }
}
