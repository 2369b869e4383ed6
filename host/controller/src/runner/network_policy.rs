//! The NetworkPolicy that lets ebb reach a runner where the namespace denies ingress, and admits nothing else.

use ebb_api::{SYSTEM_NAMESPACE, keys, status::Condition, wasm::runner};
use ebb_kube::{
    CachedApi, Key,
    dynamic::{Selector, WatchScope},
};
use ebb_link::runner::PORT;
use k8s_openapi::api::{apps::v1::Deployment, networking::v1::NetworkPolicy};
use serde_json::json;

use super::manifest::{child_metadata, selector};
use crate::context::Reconciliation;

/// The reason of a problem that may or may not keep the runner from working.
const NO_POLICY: &str = "NoNetworkPolicy";

/// Returns why it cannot be written. The runner starts all the same, since mutual TLS guards its port.
pub async fn apply(pass: &Reconciliation<'_>, deployment: &Deployment) -> anyhow::Result<Option<Condition>> {
    let scope = WatchScope { labels: keys::RUNNER, ..WatchScope::of("networking.k8s.io/v1", "NetworkPolicy") };
    let policies = CachedApi::<NetworkPolicy>::all_of(&pass.cluster.client);
    let refusal = match pass.subscription.list(scope, Selector::Object(Key::of(deployment))).await {
        Ok(found) => {
            found.first().and_then(|policy| policy.parse()).map(|stored| policies.insert(stored));
            policies.apply_child(desired(deployment)?).await?.err()
        }
        Err(unavailable) => Some(unavailable.into()),
    };
    Ok(refusal.map(|refusal| match refusal.is_false() {
        true => Condition::waiting(NO_POLICY, format!("ebb may be unable to reach the runner. {}", refusal.message)),
        false => refusal,
    }))
}

fn desired(deployment: &Deployment) -> serde_json::Result<NetworkPolicy> {
    let components = json!({"key": keys::COMPONENT, "operator": "In", "values": ["controller", "proxy"]});
    let ebb = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": SYSTEM_NAMESPACE}},
        "podSelector": {"matchLabels": {"app.kubernetes.io/name": "ebb"}, "matchExpressions": [components]},
    });
    let spec = serde_json::from_value(json!({
        "podSelector": selector(),
        "policyTypes": ["Ingress"],
        "ingress": [{"from": [ebb], "ports": [{"protocol": "TCP", "port": PORT}]}],
    }))?;
    Ok(NetworkPolicy { metadata: child_metadata(deployment, runner::NAME), spec })
}
