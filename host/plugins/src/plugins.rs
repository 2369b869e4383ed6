//! What the rest of the controller uses of this crate: each world's registry, and the two loops.

use std::sync::Arc;

use ebb_api::{
    config::{AUTOSCALER, Config},
    faults::Path,
    plugin::Plugin,
    pod::Pod,
};
use ebb_kube::Cluster;
use ebb_sandbox::{Sandbox, World};
use futures::future::join_all;
use kube::ResourceExt;

use crate::{
    adapters::{Adapters, BuildHost},
    calls::Calls,
    classes::{Classes, IngressHost},
    policies::{AutoscalerHost, Policies},
    reconciler::Loader,
    state::last_known_world,
    status,
    strategies::{RolloutHost, Strategies},
    worlds::Worlds,
};

pub struct Plugins {
    pub calls: Arc<Calls>,
    pub sandbox: Sandbox,
    pub policies: Arc<Policies>,
    pub strategies: Arc<Strategies>,
    pub classes: Arc<Classes>,
    pub adapters: Arc<Adapters>,
    loader: Arc<Loader>,
}

impl Plugins {
    /// `folder` keeps the components in use from one start to the next. Blocks, to compile `kpa`.
    pub fn new(
        cluster: Arc<Cluster>,
        sandbox: Sandbox,
        folder: Option<ebb_sandbox::CacheDir>,
    ) -> anyhow::Result<Arc<Self>> {
        let mut worlds = Worlds::default();
        let policies = worlds.register(AutoscalerHost::new(sandbox.clone())?);
        let strategies = worlds.register(RolloutHost::new(sandbox.clone()));
        let classes = worlds.register(IngressHost::new(&sandbox)?);
        let adapters = worlds.register(BuildHost::new(sandbox.clone()));
        let loader = Loader::new(cluster, worlds, sandbox.clone(), folder);
        Ok(Arc::new(Self { calls: loader.calls.clone(), sandbox, policies, strategies, classes, adapters, loader }))
    }

    /// Loads the Plugins, for as long as this replica runs.
    pub async fn run(&self) {
        self.loader.run().await;
    }

    /// Writes the Plugins' statuses, for as long as this replica leads.
    pub async fn lead(&self) {
        status::run(&self.loader).await;
    }

    /// Reports what the bundled plugins find wrong with one config map. Third-party plugins are not asked, since the
    /// maps are first read before any has loaded. Blocks.
    pub fn check_config(&self, map: &str, config: &Config, path: &Path) {
        self.classes.check_config_map(map, config, path);
        if map == AUTOSCALER {
            self.policies.check_fallback(&config.autoscaler, path);
        }
    }

    /// Waits until this replica has loaded its plugins, or until no other ready controller can do its work meanwhile.
    pub async fn wait_until_ready(&self, own_pod: &str) {
        let pods = &self.loader.cluster.system_pods;
        let is_other = |pod: &Arc<Pod>| pod.is_component("controller") && pod.is_ready() && pod.name_any() != own_pod;
        let no_other_is_ready = async {
            let mut changes = pods.changes();
            while pods.all().iter().any(is_other) {
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            _ = join_all(World::ALL.map(|world| self.wait_until_loaded(world))) => {}
            () = no_other_is_ready => {}
        }
    }

    /// Waits until each Plugin that was last known to be of this world is in use, or has failed to load.
    pub async fn wait_until_loaded(&self, world: World) {
        let (plugins, states) = (&self.loader.cluster.plugins, &self.loader.states);
        let is_loading = |plugin: &Arc<Plugin>| {
            last_known_world(plugin) == Some(world)
                && states
                    .borrow()
                    .get(&plugin.name_any())
                    .is_none_or(|state| state.in_use.is_none() && !state.ready.is_false())
        };
        // A Plugin that is deleted before its task starts never has a state.
        let (mut plugin_changes, mut state_changes) = (plugins.changes(), states.subscribe());
        while plugins.all().iter().any(is_loading) {
            tokio::select! {
                _ = plugin_changes.changed() => {}
                _ = state_changes.changed() => {}
            }
        }
    }
}
