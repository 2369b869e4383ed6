//! The plugins of one world that are in use, by name.

use std::{collections::BTreeMap, ops::Deref, sync::Arc};

use ebb_api::{Entries, plugin::PluginSpec};
use ebb_sandbox::{Bundled, Compiled, Limits, World};
use parking_lot::RwLock;
use tokio::sync::watch;

/// Work that may compile or call a plugin, and so must not run on a thread of the async runtime.
pub type BlockingCheck = Box<dyn FnOnce() -> anyhow::Result<()> + Send>;

/// How the host makes the plugins of one world ready for its callers.
pub trait WorldHost: Send + Sync + 'static {
    /// A component with its settings.
    type Plugin: Send + Sync + 'static;

    const WORLD: World;
    const BUNDLED: &[Bundled];
    /// Whether a Plugin may have `spec.grants`.
    const HAS_GRANTS: bool = false;
    /// Whether a Plugin may have `spec.metricEndpoints`.
    const HAS_METRIC_ENDPOINTS: bool = false;
    /// Whether a bundled plugin takes its settings from a config map, and not from its Plugin.
    const BUNDLED_USE_CONFIG_MAPS: bool = false;

    /// Must not compile: most bundled plugins are never used.
    fn bundled(&self, bundled: &'static Bundled, spec: &PluginSpec) -> Arc<Self::Plugin>;

    /// Starts a component from `spec.source`, and checks that it accepts `spec.configuration`. Blocks.
    fn load(&self, name: &str, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<Self::Plugin>;

    /// What holds the name while no component has loaded, so that the Plugin's users are told the cause.
    fn placeholder(&self, _name: &str, _spec: &PluginSpec, _cause: &str) -> Option<Self::Plugin> {
        None
    }

    /// The check that a bundled plugin's `spec.configuration` must pass before it is used.
    fn check_bundled(&self, _bundled: &'static Bundled, _configuration: &Entries) -> Option<BlockingCheck> {
        None
    }

    fn limits(spec: &PluginSpec) -> Limits {
        let default = Self::WORLD.default_limits();
        let memory_bytes = spec.limits.memory_bytes().unwrap_or(default.memory_bytes);
        Limits { memory_bytes, time: spec.limits.time().unwrap_or(default.time), ..default }
    }
}

/// Holds each bundled plugin, unless a Plugin with a source has taken its name. Dereferences to the world's host.
pub struct Registry<W: WorldHost> {
    host: W,
    plugins: RwLock<BTreeMap<String, Arc<W::Plugin>>>,
    changes: watch::Sender<()>,
}

impl<W: WorldHost> Deref for Registry<W> {
    type Target = W;

    fn deref(&self) -> &W {
        &self.host
    }
}

impl<W: WorldHost> Registry<W> {
    pub(crate) fn with_host(host: W) -> Self {
        let plugins =
            W::BUNDLED.iter().map(|bundled| (bundled.name.into(), host.bundled(bundled, &PluginSpec::default())));
        Self { plugins: RwLock::new(plugins.collect()), host, changes: watch::Sender::default() }
    }

    pub fn get(&self, name: &str) -> Option<Arc<W::Plugin>> {
        self.plugins.read().get(name).cloned()
    }

    /// In the order of their names.
    pub fn all(&self) -> Vec<Arc<W::Plugin>> {
        self.plugins.read().values().cloned().collect()
    }

    /// Marked as changed after a plugin is added, replaced or removed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub(crate) fn set(&self, name: &str, plugin: Option<Arc<W::Plugin>>) {
        let new = plugin.as_ref().map(Arc::as_ptr);
        let old = match plugin {
            Some(plugin) => self.plugins.write().insert(name.into(), plugin),
            None => self.plugins.write().remove(name),
        };
        if old.as_ref().map(Arc::as_ptr) != new {
            self.changes.send_replace(());
        }
    }
}
