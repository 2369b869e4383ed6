//! The `config-*` maps as they stand. An invalid map leaves its last good values in force.

use std::sync::Arc;

use ebb_api::{
    Entries,
    config::{AUTOSCALER, Config, MAPS},
    faults::{Faults, Path},
};
use kube::ResourceExt;
use tokio::sync::watch;

use crate::{cluster::Cluster, ingress::Classes, policies::Policies};

pub struct Settings {
    current: watch::Sender<Arc<Config>>,
    policies: Arc<Policies>,
    classes: Arc<Classes>,
}

impl Settings {
    pub fn follow(cluster: &Cluster, policies: Arc<Policies>, classes: Arc<Classes>) -> Arc<Self> {
        let settings = Arc::new(Self { current: watch::Sender::default(), policies, classes });
        let follower = settings.clone();
        cluster.maps.subscribe(move |old, new| {
            if let Some(name) = new.or(old).map(ResourceExt::name_any).filter(|name| MAPS.contains(&name.as_str())) {
                follower.update(&name, &new.and_then(|map| map.data.clone()).unwrap_or_default());
            }
        });
        settings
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

    fn update(&self, name: &str, data: &Entries) {
        match self.get().with_checked_map(name, data, |config, path| self.check(name, config, path)) {
            Ok(config) if config == *self.get() => {}
            Ok(config) => {
                tracing::info!("{name} is in force");
                self.current.send_replace(Arc::new(config));
            }
            Err(faults) => tracing::error!("{name} is invalid, so its last good values stay:\n{faults}"),
        }
    }
}
