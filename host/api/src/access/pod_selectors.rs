//! Whether a NetworkPolicy treats two pods of one namespace differently, and an index to find the policies that may.

use k8s_openapi::{
    api::networking::v1::{NetworkPolicy, NetworkPolicyPeer},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::{caller::Labels, policy::is_written_by_ebb};
use crate::{Entries, keys, wasm::runner};

/// A namespace, and a label as `KEY=VALUE`. Where either is empty, it stands for any.
pub type IndexKey = (String, String);

/// Few pods have the same value of one of these.
const SPECIFIC_LABELS: [&str; 6] =
    [keys::REVISION_UID, keys::REVISION, keys::CONFIGURATION, keys::SERVICE, "app", "app.kubernetes.io/name"];

/// Two pods of one namespace.
pub struct PodPair<'a> {
    pub namespace: &'a str,
    pub namespace_labels: &'a Labels,
    pub labels: [&'a Labels; 2],
}

impl PodPair<'_> {
    /// Whether the policy applies to only one of them.
    pub fn is_one_selected(&self, policy: &NetworkPolicy) -> bool {
        let selector = policy.spec.as_ref().and_then(|spec| spec.pod_selector.as_ref());
        self.is_in_namespace_of(policy) && selector.is_some_and(|selector| self.differs(|pod| pod.satisfy(selector)))
    }

    /// Whether one of the policy's rules has only one of them among its peers.
    pub fn is_one_a_peer(&self, policy: &NetworkPolicy) -> bool {
        let matches = |peer: &NetworkPolicyPeer, pod: &Labels| {
            let is_in_scope = match &peer.namespace_selector {
                Some(selector) => self.namespace_labels.satisfy(selector),
                None => peer.pod_selector.is_some() && self.is_in_namespace_of(policy),
            };
            is_in_scope && peer.pod_selector.as_ref().is_none_or(|selector| pod.satisfy(selector))
        };
        rules(policy).any(|peers| self.differs(|pod| peers.iter().any(|peer| matches(peer, pod))))
    }

    fn is_in_namespace_of(&self, policy: &NetworkPolicy) -> bool {
        policy.metadata.namespace.as_deref() == Some(self.namespace)
    }

    fn differs(&self, matches: impl Fn(&Labels) -> bool) -> bool {
        matches(self.labels[0]) != matches(self.labels[1])
    }
}

/// If a tenant's policy selects a pod, or tells it from its namespace's runner, one of these is in the pod's
/// [`lookup_keys`].
pub fn index_keys(policy: &NetworkPolicy) -> Vec<IndexKey> {
    if is_written_by_ebb(policy) {
        return Vec::new();
    }
    let (own, all) = (policy.metadata.namespace.as_deref().unwrap_or_default(), LabelSelector::default());
    let selected = policy.spec.as_ref().and_then(|spec| spec.pod_selector.as_ref()).unwrap_or(&all);
    let peers = rules(policy).flatten().filter_map(|peer| {
        let selector = peer.pod_selector.as_ref().filter(|selector| **selector != all)?;
        Some((if peer.namespace_selector.is_some() { "" } else { own }, selector))
    });
    let selectors = peers.chain([(own, selected)]);
    selectors.flat_map(|(scope, selector)| labels_of(selector).into_iter().map(|it| (scope.into(), it))).collect()
}

pub fn lookup_keys(namespace: &str, pod: &Entries) -> impl Iterator<Item = IndexKey> {
    let labels = pod.iter().map(|(key, value)| format!("{key}={value}")).chain([String::new()]);
    labels.flat_map(move |label| [(namespace.into(), label.clone()), (String::new(), label)])
}

/// Every pod that the selector matches has one of these labels. A selector that matches a runner concerns all pods.
fn labels_of(selector: &LabelSelector) -> Vec<String> {
    let exact = selector.match_labels.iter().flatten().map(|(key, value)| (key, std::slice::from_ref(value)));
    let listed = selector.match_expressions.iter().flatten().filter(|requirement| requirement.operator == "In");
    let listed = listed.map(|requirement| (&requirement.key, requirement.values.as_deref().unwrap_or_default()));
    let required = exact.chain(listed).max_by_key(|(key, _)| SPECIFIC_LABELS.contains(&key.as_str()));
    match required.filter(|_| !Labels::from(&runner::labels()).satisfy(selector)) {
        Some((key, values)) => values.iter().map(|value| format!("{key}={value}")).collect(),
        None => vec![String::new()],
    }
}

/// The peers of each rule, in both directions.
fn rules(policy: &NetworkPolicy) -> impl Iterator<Item = &[NetworkPolicyPeer]> {
    policy.spec.iter().flat_map(|spec| {
        let from = spec.ingress.iter().flatten().filter_map(|rule| rule.from.as_deref());
        from.chain(spec.egress.iter().flatten().filter_map(|rule| rule.to.as_deref()))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[test]
    fn policy_for_one_service_is_found_by_no_other() {
        let is_found = |metadata: Value, service: &str| {
            let selector = json!({"matchLabels": {keys::SERVICE: "orders", "team": "shop"}});
            let spec = json!({"podSelector": selector, "ingress": [{"from": [{"podSelector": {}}]}]});
            let indexed = index_keys(&from_value(json!({"metadata": metadata, "spec": spec})).unwrap());
            let pod = Entries::from([(keys::SERVICE.into(), service.into()), ("team".into(), "shop".into())]);
            lookup_keys("shop", &pod).any(|key| indexed.contains(&key))
        };
        assert!(is_found(json!({"namespace": "shop", "name": "a"}), "orders"));
        assert!(!is_found(json!({"namespace": "shop", "name": "a"}), "billing"));
        assert!(!is_found(json!({"namespace": "other", "name": "a"}), "orders"));
        assert!(!is_found(json!({"namespace": "shop", "name": runner::NAME, "labels": runner::labels()}), "orders"));
    }
}
