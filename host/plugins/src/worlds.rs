//! The registries of all worlds, for the code that treats every Plugin alike.

use std::sync::Arc;

use anyhow::{Context, ensure};
use ebb_api::{Entries, plugin::PluginSpec};
use ebb_sandbox::{Bundled, Compiled, World};

use crate::registry::{BlockingCheck, Registry, WorldHost};

/// Puts a loaded plugin in use.
pub type Commit = Box<dyn FnOnce() + Send>;

/// A [`Registry`] without its type.
pub trait AnyRegistry: Send + Sync {
    fn world(&self) -> World;

    fn bundled_plugins(&self) -> &'static [Bundled];

    /// Refuses the fields that mean nothing to this world. Admission cannot, since it does not know the world.
    fn check_fields(&self, spec: &PluginSpec) -> anyhow::Result<()>;

    fn check_bundled_configuration(&self, bundled: &'static Bundled, configuration: &Entries) -> Option<BlockingCheck>;

    /// Blocks, and changes nothing until the result is called.
    fn prepare(self: Arc<Self>, name: String, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<Commit>;

    /// Returns whether this world has placeholders.
    fn use_placeholder(&self, name: &str, spec: &PluginSpec, cause: &str) -> bool;

    /// Puts the bundled plugin of this name in use. If there is none, frees the name.
    fn use_bundled(&self, name: &str, spec: &PluginSpec);
}

impl<W: WorldHost> AnyRegistry for Registry<W> {
    fn world(&self) -> World {
        W::WORLD
    }

    fn bundled_plugins(&self) -> &'static [Bundled] {
        W::BUNDLED
    }

    fn check_fields(&self, spec: &PluginSpec) -> anyhow::Result<()> {
        ensure!(
            spec.source.is_some() || !W::BUNDLED_USE_CONFIG_MAPS || *spec == PluginSpec::default(),
            "its settings are in its config map; leave the spec empty"
        );
        ensure!(spec.grants.is_empty() || W::HAS_GRANTS, "only an ingress plugin has grants; remove spec.grants");
        ensure!(
            spec.metric_endpoints.is_empty() || W::HAS_METRIC_ENDPOINTS,
            "only a policy reads metrics; remove spec.metricEndpoints"
        );
        Ok(())
    }

    fn check_bundled_configuration(&self, bundled: &'static Bundled, configuration: &Entries) -> Option<BlockingCheck> {
        self.check_bundled(bundled, configuration)
    }

    fn prepare(self: Arc<Self>, name: String, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<Commit> {
        let plugin = self.load(&name, spec, compiled)?;
        Ok(Box::new(move || self.set(&name, Some(Arc::new(plugin)))))
    }

    fn use_placeholder(&self, name: &str, spec: &PluginSpec, cause: &str) -> bool {
        self.placeholder(name, spec, cause).map(|plugin| self.set(name, Some(Arc::new(plugin)))).is_some()
    }

    fn use_bundled(&self, name: &str, spec: &PluginSpec) {
        let bundled = W::BUNDLED.iter().find(|bundled| bundled.name == name);
        self.set(name, bundled.map(|bundled| self.bundled(bundled, spec)));
    }
}

#[derive(Default)]
pub struct Worlds(Vec<Arc<dyn AnyRegistry>>);

impl Worlds {
    pub fn register<W: WorldHost>(&mut self, host: W) -> Arc<Registry<W>> {
        let registry = Arc::new(Registry::with_host(host));
        self.0.push(registry.clone());
        registry
    }

    pub fn registry(&self, world: World) -> anyhow::Result<&Arc<dyn AnyRegistry>> {
        let registry = self.0.iter().find(|registry| registry.world() == world);
        registry.with_context(|| format!("the controller runs no plugins of the world {}", world.name()))
    }

    /// The plugins that come with ebb.
    pub fn bundled(&self) -> impl Iterator<Item = (World, &'static Bundled)> {
        self.0.iter().flat_map(|registry| registry.bundled_plugins().iter().map(|bundled| (registry.world(), bundled)))
    }

    /// Makes a name mean what it would without a Plugin, in every world other than `except`.
    pub fn reset(&self, name: &str, except: Option<World>) {
        for registry in self.0.iter().filter(|registry| Some(registry.world()) != except) {
            registry.use_bundled(name, &PluginSpec::default());
        }
    }
}
