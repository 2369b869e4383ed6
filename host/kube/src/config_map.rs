//! Reads or watches one config map. While the map is deleted or invalid, its last good values stay in force.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{Config, SAVED_SECRET, Saved},
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt, runtime::watcher};

use crate::{Cache, Key};

/// Calls `apply` with the values in force at the start, and then for each valid version of the map. Only this map's
/// part of the [`Config`] is set.
pub async fn watch(client: &Client, name: &str, mut apply: impl FnMut(Config)) {
    let (maps, key) = (Cache::<ConfigMap>::default(), Key::new(SYSTEM_NAMESPACE, name));
    let mut changes = maps.changes();
    let read = async {
        maps.synced().await;
        let mut is_first = true;
        loop {
            changes.mark_unchanged();
            let wanted = match maps.get(&key) {
                Some(map) => valid_values(client, &map).await,
                None => None,
            };
            let wanted = match wanted {
                None if is_first => Some(last_good_values(client, name).await),
                wanted => wanted,
            };
            wanted.into_iter().for_each(&mut apply);
            is_first = false;
            if changes.changed().await.is_err() {
                return;
            }
        }
    };
    let only = watcher::Config::default().fields(&format!("metadata.name={name}"));
    tokio::join!(read, maps.watch_in(client, SYSTEM_NAMESPACE, only));
}

/// The values in force. Only this map's part of the [`Config`] is set.
pub async fn read(client: &Client, name: &str) -> kube::Result<Config> {
    if let Some(map) = Api::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(name).await?
        && let Some(values) = valid_values(client, &map).await
    {
        return Ok(values);
    }
    Ok(last_good_values(client, name).await)
}

async fn last_good_values(client: &Client, name: &str) -> Config {
    saved(client).await.entries(name).and_then(|data| parse(name, data)).unwrap_or_default()
}

/// `None` if the map is invalid, or only stands in for a deleted one.
async fn valid_values(client: &Client, map: &ConfigMap) -> Option<Config> {
    let data = map.data.clone().unwrap_or_default();
    if data.is_empty() && saved(client).await.is_placeholder(map) {
        return None;
    }
    parse(&map.name_any(), &data)
}

/// The error is dropped, since the controller reports it.
fn parse(name: &str, data: &Entries) -> Option<Config> {
    Config::default().with_map(name, data).ok()
}

async fn saved(client: &Client) -> Saved {
    let secret = Api::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(SAVED_SECRET).await;
    let secret = secret.inspect_err(|error| tracing::warn!("cannot read the Secret {SAVED_SECRET}: {error}"));
    Saved::read(secret.ok().flatten().as_ref())
}
