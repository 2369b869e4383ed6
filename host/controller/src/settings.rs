//! Reads the `config-*` maps. A map that is deleted or invalid leaves its last good values in force.

mod storage;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{MAPS, PLUGIN_KEYS, PluginKeys, SAVED_SECRET, Saved, entries_of},
};
use ebb_kube::{Cluster, Key, Tasks, secrets::SystemSecret, trust_bundles};
use ebb_plugins::Plugins;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use tokio::{sync::watch, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use self::storage::{LastGood, Warning};

pub struct Settings {
    cluster: Arc<Cluster>,
    plugins: Arc<Plugins>,
    last_good: watch::Sender<LastGood>,
    /// Where the last good values are saved.
    secret: SystemSecret,
}

impl Settings {
    pub fn new(cluster: &Arc<Cluster>, plugins: &Arc<Plugins>) -> Arc<Self> {
        let secret = SystemSecret::new(&cluster.client, SAVED_SECRET);
        Arc::new(Self { cluster: cluster.clone(), plugins: plugins.clone(), last_good: Default::default(), secret })
    }

    /// Watches the maps, as one of `tasks`. The future is ready once the saved values and the maps are in force.
    pub fn start(self: &Arc<Self>, tasks: &mut Tasks) -> impl Future<Output = ()> + Send + use<> {
        let (this, secret_synced, loaded) = (self.clone(), self.secret.cache.start(tasks), CancellationToken::new());
        trust_bundles::start(&self.cluster.client, tasks);
        let is_loaded = loaded.clone().cancelled_owned();
        tasks.spawn("the loop that reads the config maps", async move {
            let (maps, mut versions) = (&this.cluster.config_maps, HashMap::new());
            let mut changes = maps.changes();
            tokio::join!(secret_synced, maps.synced());
            this.last_good.send_modify(|last_good| last_good.values = Saved::read(this.secret.get().as_deref()));
            loop {
                for name in MAPS {
                    let map = maps.get(&Key::new(SYSTEM_NAMESPACE, name));
                    let version = map.as_ref().and_then(|map| map.resource_version());
                    if versions.insert(name, version.clone()) != Some(version) {
                        let this = this.clone();
                        let updated = spawn_blocking(move || this.update(name, map.as_deref())).await;
                        updated.expect("reading a config map does not panic");
                    }
                }
                loaded.cancel();
                let _ = changes.changed().await;
            }
        });
        is_loaded
    }

    /// Saves the last good values, for as long as this replica leads.
    pub async fn save(&self) {
        storage::save(&self.cluster.client, &self.secret, self.last_good.subscribe()).await;
    }

    /// Blocks, since plugins check the maps.
    fn update(&self, name: &str, map: Option<&ConfigMap>) {
        let LastGood { mut values, mut warnings } = self.last_good.borrow().clone();
        let outcome = match map.filter(|map| !values.is_placeholder(map)) {
            Some(map) => self.apply(name, &entries_of(name, map)).map(|()| values.record(map)),
            None => Err(Warning {
                reason: "ConfigMapDeleted",
                message: format!(
                    "{name} was deleted, so its last good values stay. `ebb doctor` says how to restore it."
                ),
            }),
        };
        match outcome {
            Ok(()) => drop(warnings.remove(name)),
            Err(warning) => {
                tracing::warn!("{}", warning.message);
                // The saved values are in force already, unless the controller has just started.
                if let Some(Err(refusal)) = values.entries(name).map(|data| self.apply(name, data)) {
                    tracing::error!("cannot use the saved values either: {}", refusal.message);
                }
                if name == PLUGIN_KEYS && (map.is_some() || values.entries(name).is_some()) {
                    self.require_signatures();
                }
                warnings.insert(name.into(), warning);
            }
        }
        self.last_good.send_replace(LastGood { values, warnings });
    }

    /// Keys that cannot be read must not mean that no signature is needed, even if the last good map was empty.
    fn require_signatures(&self) {
        if !self.cluster.config().plugin_keys.require_signature() {
            tracing::error!("{PLUGIN_KEYS} has no valid key, so only bundled plugins run until it is corrected");
            self.cluster.config.send_modify(|config| Arc::make_mut(config).plugin_keys = PluginKeys::Unreadable);
        }
    }

    fn apply(&self, name: &str, data: &Entries) -> Result<(), Warning> {
        let config = self
            .cluster
            .config()
            .with_checked_map(name, data, |config, path| self.plugins.check_config(name, config, path));
        let config = config.map_err(|faults| Warning {
            reason: "ConfigMapInvalid",
            message: format!("{name} is invalid, so its last good values stay:\n{faults}"),
        })?;
        if self.cluster.config().plugin_keys.require_signature() && !config.plugin_keys.require_signature() {
            tracing::warn!("{PLUGIN_KEYS} has no key left, so plugins no longer need a signature");
        }
        if config != *self.cluster.config() {
            tracing::info!("{name} is in force");
            self.cluster.config.send_replace(Arc::new(config));
        }
        Ok(())
    }
}
