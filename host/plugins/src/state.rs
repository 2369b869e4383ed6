//! How far this replica has come with each Plugin.

use std::collections::BTreeMap;

use ebb_api::{
    plugin::{Plugin, RELOAD},
    status::Condition,
};
use ebb_sandbox::World;
use kube::ResourceExt;
use tokio::sync::watch;

/// By the Plugin's name.
pub type PluginStates = watch::Sender<BTreeMap<String, PluginState>>;

#[derive(Clone, Default, PartialEq)]
pub struct PluginState {
    /// What `ready` is about.
    pub observed: Observed,
    pub ready: Condition,
    pub in_use: Option<Version>,
    /// The names of the keys that have signed the component in use, and its artifact if there are any.
    pub signed_by: Vec<String>,
    pub signed_image: Option<String>,
    /// Why the source of a Plugin that is ready cannot be read now.
    pub source_error: Option<String>,
}

/// When any of these changes, the Plugin is loaded again.
#[derive(Clone, Default, PartialEq)]
pub struct Observed {
    pub uid: Option<String>,
    generation: Option<i64>,
    /// The annotation `ebb.dev/reload`.
    pub reload: Option<String>,
}

impl Observed {
    pub fn of(plugin: &Plugin) -> Self {
        Self {
            uid: plugin.uid(),
            generation: plugin.metadata.generation,
            reload: plugin.annotations().get(RELOAD).cloned(),
        }
    }
}

/// Identifies a component.
#[derive(Clone, PartialEq)]
pub struct Version {
    pub world: World,
    pub digest: String,
}

/// From the status, since the spec does not state the world.
pub fn last_known_world(plugin: &Plugin) -> Option<World> {
    let name = plugin.status.as_ref()?.kind.as_deref()?;
    World::ALL.into_iter().find(|world| world.name() == name)
}
