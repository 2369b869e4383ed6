//! The NetworkPolicy that keeps everything but the proxies from the pods of a Service that restricts its callers.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    access::{self, policy_name},
    keys,
    serving::Service,
    status::Condition,
};
use ebb_kube::{
    CachedApi, Key,
    dynamic::{Selector, Unavailable, WatchScope},
    owners::child_of,
};
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::ResourceExt;
use serde_json::json;

use crate::context::Reconciliation;

/// Returns why the Service cannot be protected as it asks. Call this before writing the Route, whose annotations show
/// that there may be a policy to delete. So nothing is watched in a cluster where no Service restricts its callers.
pub async fn reconcile(pass: &Reconciliation<'_>, service: &Service) -> anyhow::Result<Option<Condition>> {
    let (key, is_wanted) = (Key::of(service), access::is_requested(service.annotations()));
    if !is_wanted && !pass.cluster.routes.get(&key).is_some_and(|route| access::is_requested(route.annotations())) {
        return Ok(None);
    }
    let scope = WatchScope { labels: keys::SERVICE, ..WatchScope::of("networking.k8s.io/v1", "NetworkPolicy") };
    let stored = match pass.subscription.list(scope, Selector::Object(key.sibling(policy_name(&key.name)))).await {
        Ok(found) => found.first().and_then(|policy| policy.parse::<NetworkPolicy>()),
        Err(Unavailable::NotInstalled(_)) => return Ok(needs_cluster(service)),
        Err(forbidden) => return Ok(is_wanted.then(|| forbidden.into())),
    };
    let (policies, wanted) = (CachedApi::<NetworkPolicy>::all_of(&pass.cluster.client), desired(service)?);
    if !is_wanted {
        // The watch may not have brought a policy that was only just written.
        return Ok(policies.delete(&wanted).await.map(|()| None)?);
    }
    stored.map(|stored| policies.insert(stored));
    Ok(policies.apply_child(wanted).await?.err())
}

/// Where there are no NetworkPolicies, as under `ebb up`, pods have no addresses of their own either.
fn needs_cluster(service: &Service) -> Option<Condition> {
    let message = format!(
        "{} needs a cluster. Here all callers have one address, so every call by a cluster-local name is refused. \
         Remove the annotation.",
        keys::ALLOW_CALLERS
    );
    service.annotations().contains_key(keys::ALLOW_CALLERS).then(|| Condition::failed("CallersUnknown", message))
}

fn desired(service: &Service) -> serde_json::Result<NetworkPolicy> {
    let labels = Entries::from([(keys::SERVICE.into(), service.name_any())]);
    let proxies = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SYSTEM_NAMESPACE}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "ebb", keys::COMPONENT: "proxy"}},
    });
    let spec = serde_json::from_value(json!({
        "podSelector": {"matchLabels": labels},
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [proxies]}],
    }))?;
    Ok(NetworkPolicy { metadata: child_of(service, &policy_name(&service.name_any()), labels, Entries::new()), spec })
}
