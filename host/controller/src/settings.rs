//! The `config-*` maps as they stand. A map that is deleted or invalid leaves its last good values in force.

mod storage;

use std::{collections::BTreeMap, sync::Arc};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::{AUTOSCALER, Config, MAPS, Saved},
    faults::{Faults, Path},
};
use ebb_kube::{Cache, Key};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use tokio::sync::watch;

use crate::{cluster::Cluster, ingress::Classes, policies::Policies};

pub struct Settings {
    current: watch::Sender<Arc<Config>>,
    last_good: watch::Sender<LastGood>,
    /// Holds the Secret in which they are saved.
    secrets: Cache<Secret>,
    secret_changes: watch::Receiver<()>,
    policies: Arc<Policies>,
    classes: Arc<Classes>,
}

#[derive(Clone, Default)]
struct LastGood {
    values: Saved,
    /// By name, for each map whose own content is not in force.
    warnings: BTreeMap<String, Warning>,
}

#[derive(Clone, PartialEq)]
struct Warning {
    reason: &'static str,
    message: String,
}

impl Settings {
    /// They are the defaults until [`Self::load`].
    pub fn new(policies: Arc<Policies>, classes: Arc<Classes>) -> Arc<Self> {
        let ((current, last_good), secrets) = (Default::default(), Cache::default());
        Arc::new(Self { current, last_good, secret_changes: secrets.changes(), secrets, policies, classes })
    }

    /// Returns once the saved values and the maps are in force. Later changes to the maps follow.
    pub async fn load(self: &Arc<Self>, cluster: &Cluster) {
        let (values, ()) = tokio::join!(self.saved(), cluster.maps.filled());
        self.last_good.send_modify(|last_good| last_good.values = values);
        let follower = self.clone();
        cluster.maps.subscribe(move |old, new| {
            if let Some(name) = new.or(old).map(ResourceExt::name_any).filter(|name| MAPS.contains(&name.as_str())) {
                follower.update(&name, new);
            }
        });
        for name in MAPS {
            self.update(name, cluster.maps.get(&Key::new(SYSTEM_NAMESPACE, name)).as_deref());
        }
    }

    pub fn get(&self) -> Arc<Config> {
        self.current.borrow().clone()
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Config>> {
        self.current.subscribe()
    }

    /// The settings as they would be with this data in one map. It may call a plugin, which blocks.
    pub fn with_map(&self, name: &str, data: &Entries) -> Result<Config, Faults> {
        self.get().with_checked_map(name, data, |config, path| {
            self.check(name, config, path);
            if name == AUTOSCALER {
                self.policies.check_default(&config.autoscaler, path);
            }
        })
    }

    /// Asks only bundled plugins, since at a start the others have not loaded yet.
    fn check(&self, name: &str, config: &Config, path: &Path) {
        self.classes.check(name, config, path);
        if name == AUTOSCALER {
            self.policies.check_fallback(&config.autoscaler, path);
        }
    }

    fn update(&self, name: &str, map: Option<&ConfigMap>) {
        let LastGood { mut values, mut warnings } = self.last_good.borrow().clone();
        let outcome = match map.filter(|map| !values.is_placeholder(map)) {
            Some(map) => self.enforce(name, &map.data.clone().unwrap_or_default()).map(|()| values.record(map)),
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
                // They are in force already, except at a start.
                if let Some(Err(refusal)) = values.entries(name).map(|data| self.enforce(name, data)) {
                    tracing::error!("cannot use the saved values either: {}", refusal.message);
                }
                warnings.insert(name.into(), warning);
            }
        }
        self.last_good.send_replace(LastGood { values, warnings });
    }

    fn enforce(&self, name: &str, data: &Entries) -> Result<(), Warning> {
        let config = self.get().with_checked_map(name, data, |config, path| self.check(name, config, path));
        let config = config.map_err(|faults| Warning {
            reason: "ConfigMapInvalid",
            message: format!("{name} is invalid, so its last good values stay:\n{faults}"),
        })?;
        if config != *self.get() {
            tracing::info!("{name} is in force");
            self.current.send_replace(Arc::new(config));
        }
        Ok(())
    }
}
