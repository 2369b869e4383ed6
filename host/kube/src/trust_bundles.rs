//! Knative's trust bundles: the ConfigMaps in ebb's namespace that list authorities to trust.

use ebb_api::SYSTEM_NAMESPACE;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};

use crate::{CachedApi, Tasks};

/// As in Knative, any value counts.
const LABEL: &str = "networking.knative.dev/trust-bundle";

/// Keeps the bundles of `ebb_net::trust` current, as some of `tasks`.
pub fn start(client: &Client, tasks: &mut Tasks) {
    let maps = CachedApi::<ConfigMap>::all_of(client).in_namespace(SYSTEM_NAMESPACE).labelled(LABEL);
    let synced = maps.start(tasks);
    tasks.spawn("the loop that reads the trust bundles", async move {
        let mut changes = maps.changes();
        synced.await;
        loop {
            let all = maps.all();
            let entries = all.iter().flat_map(|map| {
                map.data.iter().flatten().map(move |(key, pem)| (format!("{}[{key}]", map.name_any()), pem.as_bytes()))
            });
            for name in ebb_net::trust::set_bundles(entries) {
                tracing::warn!("the trust bundle {name} must hold certificates in PEM; the rest of it is not used");
            }
            let _ = changes.changed().await;
        }
    });
}
