//! Follows the `Plugin` resources. Every replica loads them, and the leader reports.

pub mod adapters;
mod calls;
pub mod classes;
mod keeper;
pub mod policies;
mod report;
mod semaphores;
mod shelf;
mod source;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    sync::Arc,
};

use ebb_api::{
    config::{AUTOSCALER, Config},
    faults::Path,
    plugin::Plugin,
    pod::Pod,
    status::Condition,
};
use ebb_kube::Cluster;
use ebb_sandbox::{Sandbox, World};
use futures::future::join_all;
use kube::ResourceExt;
use tokio::{sync::watch, task::JoinSet};

pub use self::{
    calls::{CALLS_PER_PLUGIN, Callee, Calls, Purpose},
    semaphores::Semaphores,
};
use self::{shelf::Shelf, source::Sources};
use crate::{adapters::Adapters, classes::Classes, policies::Policies};

pub struct Plugins {
    pub calls: Arc<Calls>,
    cluster: Arc<Cluster>,
    pub sandbox: Sandbox,
    pub policies: Arc<Policies>,
    pub classes: Arc<Classes>,
    pub adapters: Arc<Adapters>,
    sources: Sources,
    shelf: Shelf,
    standings: watch::Sender<BTreeMap<String, Standing>>,
    /// Marked when another policy, or another ingress class, is in use.
    policy_swaps: watch::Sender<()>,
    class_swaps: watch::Sender<()>,
}

/// How one Plugin has fared in this replica.
#[derive(Clone, Default, PartialEq)]
struct Standing {
    /// The uid, the generation and the annotation `ebb.dev/reload` that `condition` is about.
    subject: (Option<String>, Option<i64>, Option<String>),
    condition: Condition,
    in_use: Option<Version>,
    /// Why the source of a Plugin that is in good order cannot be read now.
    outage: Option<String>,
}

#[derive(Clone, PartialEq)]
struct Version {
    world: World,
    digest: String,
}

impl Plugins {
    /// `folder` keeps the components in use from one start to the next. Blocks, to compile `kpa`.
    pub fn new(cluster: Arc<Cluster>, sandbox: Sandbox, folder: Option<PathBuf>) -> anyhow::Result<Arc<Self>> {
        let (policies, classes) = (Arc::new(Policies::new(sandbox.clone())?), Arc::new(Classes::new(sandbox.clone())?));
        let adapters = Arc::new(Adapters::new(sandbox.clone()));
        let (standings, policy_swaps, class_swaps) = Default::default();
        let (sources, shelf) = (Sources::new(cluster.clone()), Shelf(folder));
        Ok(Arc::new(Self {
            calls: Arc::default(),
            cluster,
            sandbox,
            policies,
            classes,
            adapters,
            sources,
            shelf,
            standings,
            policy_swaps,
            class_swaps,
        }))
    }

    /// Reports what the bundled plugins find wrong with one config map. It asks no others, since at a start they have
    /// not loaded yet. Blocks.
    pub fn check_config(&self, map: &str, config: &Config, path: &Path) {
        self.classes.check(map, config, path);
        if map == AUTOSCALER {
            self.policies.check_fallback(&config.autoscaler, path);
        }
    }

    pub fn policy_swaps(&self) -> watch::Receiver<()> {
        self.policy_swaps.subscribe()
    }

    pub fn class_swaps(&self) -> watch::Receiver<()> {
        self.class_swaps.subscribe()
    }

    /// Each Plugin has a task of its own, so that a slow registry or a long compilation delays no other.
    pub async fn run(self: &Arc<Self>) {
        let (mut plugins, maps) = (self.cluster.plugins.changes(), self.cluster.config_maps.changes());
        let (mut keepers, mut tasks) = (HashMap::new(), JoinSet::new());
        loop {
            for name in self.cluster.plugins.all().iter().map(|plugin| plugin.name_any()) {
                keepers.entry(name.clone()).or_insert_with(|| {
                    let (keeper, changes) = (keeper::Keeper::new(self.clone(), name), [plugins.clone(), maps.clone()]);
                    tasks.spawn(keeper.run(changes)).id()
                });
            }
            tokio::select! {
                // The sender outlives this.
                _ = plugins.changed() => {}
                // A task ends when its Plugin is deleted, and by now there may be another of that name.
                Some(Ok((ended, ()))) = tasks.join_next_with_id() => keepers.retain(|_, task| *task != ended),
            }
        }
    }

    /// Leaves the work to another ready controller, for as long as there is one, until this one has its plugins.
    pub async fn warmed_up(&self, own_pod: &str) {
        let (pods, mut changes) = (&self.cluster.system_pods, self.cluster.system_pods.changes());
        let is_other = |pod: &Arc<Pod>| pod.is_component("controller") && pod.is_ready() && pod.name_any() != own_pod;
        let alone = async {
            while pods.all().iter().any(is_other) {
                let _ = changes.changed().await;
            }
        };
        tokio::select! {
            _ = join_all(World::ALL.map(|world| self.settled(world))) => {}
            () = alone => {}
        }
    }

    /// Waits until each Plugin that was last known to be of this world is in use, or has failed to load.
    pub async fn settled(&self, world: World) {
        let is_settled = |standings: &BTreeMap<String, Standing>| {
            let is_awaited = |plugin: &Arc<Plugin>| last_known_world(plugin) == Some(world);
            self.cluster.plugins.all().into_iter().filter(is_awaited).all(|plugin| {
                standings.get(&plugin.name_any()).is_some_and(|one| one.in_use.is_some() || one.condition.is_false())
            })
        };
        let _ = self.standings.subscribe().wait_for(is_settled).await;
    }
}

fn last_known_world(plugin: &Plugin) -> Option<World> {
    let name = plugin.status.as_ref()?.kind.as_deref()?;
    World::ALL.into_iter().find(|world| world.name() == name)
}

/// The names and versions of the plugins that come with ebb.
fn bundled() -> impl Iterator<Item = (&'static str, Version)> {
    let worlds = [
        (World::Autoscaler, ebb_policy::bundled::POLICIES),
        (World::Ingress, crate::classes::BUNDLED),
        (World::Build, crate::adapters::BUNDLED),
    ];
    worlds.into_iter().flat_map(|(world, plugins)| {
        plugins.iter().map(move |plugin| (plugin.name, Version { world, digest: plugin.digest.into() }))
    })
}
