//! Whether the tenants' NetworkPolicies would hold for a Revision in the runner as they do for its own pods.

use std::{collections::BTreeMap, net::Ipv4Addr};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    access::{Caller, IngressPolicy, Isolation, Labels, PodPair, Workload, lookup_keys},
    keys,
    serving::Revision,
    wasm::runner,
};
use ebb_kube::{
    Cluster, Key,
    dynamic::{Selector, Unavailable, WatchScope},
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{ResourceExt, api::ObjectMeta};

use super::obstacle::Obstacle;
use crate::context::Reconciliation;

const REASON: &str = "NetworkPolicy";

/// The arguments are the metadata of the Revision's Namespace, and of ebb's.
pub async fn check(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    namespace: &ObjectMeta,
    system: &ObjectMeta,
) -> Result<(), Obstacle> {
    let (name, labels) = (Key::of(revision).namespace, revision.pod_labels());
    let policies = candidates(pass, &name, &labels).await?;
    let pair = PodPair {
        namespace: &name,
        namespace_labels: &labels_of(namespace),
        labels: [&Labels::from(&labels), &Labels::from(&runner::labels())],
    };
    for (key, policy) in &policies {
        let cause = if pair.is_one_selected(policy) {
            format!("the NetworkPolicy {key} selects only one of its pods and the runner's")
        } else if pair.is_one_a_peer(policy) {
            // The name of another tenant's policy is not this tenant's to know.
            let policy = match key.namespace == name {
                true => format!("the NetworkPolicy {key}"),
                false => "a NetworkPolicy in another namespace".into(),
            };
            format!("a rule of {policy} tells its pods from the runner's by their labels")
        } else {
            continue;
        };
        return Err(Obstacle::new(REASON, cause, "have that policy treat all pods of this namespace alike"));
    }
    // ebb's own policy opens the runner to the proxies, which must not open a Revision that is closed to them.
    let ingress = Vec::from_iter(policies.into_values().map(IngressPolicy::from));
    match Isolation::of(revision, &ingress) {
        Some(isolation) if !admits_proxies(&pass.cluster, &isolation, &labels_of(system)) => Err(Obstacle::new(
            REASON,
            format!("ebb's proxies are not admitted by {}", isolation.description),
            format!("admit the proxies in {SYSTEM_NAMESPACE} to port {}", isolation.port),
        )),
        _ => Ok(()),
    }
}

/// Reads only the policies that may concern pods with these labels, and only their changes queue the Revision.
async fn candidates(
    pass: &Reconciliation<'_>,
    namespace: &str,
    labels: &Entries,
) -> Result<BTreeMap<Key, NetworkPolicy>, Unavailable> {
    let mut policies = BTreeMap::new();
    for key in lookup_keys(namespace, labels) {
        let scope = WatchScope::of("networking.k8s.io/v1", "NetworkPolicy");
        let found = match pass.subscription.list(scope, Selector::Pods(key)).await {
            Err(Unavailable::NotInstalled(_)) => break,
            found => found?,
        };
        policies.extend(found.iter().filter_map(|policy| Some((policy.key.clone(), policy.parse()?))));
    }
    Ok(policies)
}

/// One is enough, so that the answer does not change while a proxy is replaced.
fn admits_proxies(cluster: &Cluster, isolation: &Isolation, system_labels: &Labels) -> bool {
    let admits = |labels: &Entries, address: Option<_>| {
        let workload = Workload { namespace: SYSTEM_NAMESPACE.into(), labels: labels.into(), ..Workload::default() };
        let address = address.unwrap_or(Ipv4Addr::UNSPECIFIED.into());
        isolation.admits(Caller { address, pod: Some((&workload, system_labels)) })
    };
    let usual = [("app.kubernetes.io/name".into(), "ebb".into()), (keys::COMPONENT.into(), "proxy".into())];
    let mut proxies = cluster.system_pods.all();
    proxies.retain(|pod| pod.is_component("proxy"));
    proxies.iter().any(|pod| admits(pod.labels(), pod.status.ip)) || (proxies.is_empty() && admits(&usual.into(), None))
}

fn labels_of(metadata: &ObjectMeta) -> Labels {
    metadata.labels.as_ref().map(Labels::from).unwrap_or_default()
}
