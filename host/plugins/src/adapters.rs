//! The world `build`: build adapters.

mod adapter;
mod objects;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ebb_api::plugin::PluginSpec;
use ebb_kube::dynamic::KindName;
use ebb_sandbox::{Bundled, Compiled, Sandbox, World, build, bundled};

use self::adapter::Code;
pub use self::{
    adapter::{Adapter, MAX_OBJECTS, PlanError},
    objects::kind_of,
};
use crate::{
    calls::Callee,
    lazy::LazyCode,
    registry::{Registry, WorldHost},
};

/// The adapter that can report on an object which it has not planned.
pub const GENERIC: &str = "generic";

pub type Adapters = Registry<BuildHost>;

pub struct BuildHost {
    sandbox: Sandbox,
}

impl BuildHost {
    pub fn new(sandbox: Sandbox) -> Self {
        Self { sandbox }
    }
}

/// In the order in which they are asked for their kinds, so that a Job compiles only `job`.
static BUNDLED: &[Bundled] = &[bundled!("job"), bundled!("tekton"), bundled!("generic")];

impl WorldHost for BuildHost {
    type Plugin = Adapter;

    const WORLD: World = World::Build;
    const BUNDLED: &[Bundled] = BUNDLED;

    fn bundled(&self, bundled: &'static Bundled, spec: &PluginSpec) -> Arc<Adapter> {
        let (sandbox, limits) = (self.sandbox.clone(), Self::limits(spec));
        let load = move || Code::new(build::Adapter::load(&sandbox.named(bundled.name), bundled.component, limits)?);
        Arc::new(Adapter::new(bundled.name, spec, LazyCode::new(load)))
    }

    fn load(&self, name: &str, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<Adapter> {
        let code = Code::new(compiled.adapter(Self::limits(spec))?)?;
        Ok(Adapter::new(name, spec, LazyCode::ready(Ok(code))))
    }
}

impl Adapters {
    /// Holds only the bundled adapters, and follows no Plugins.
    pub fn new(sandbox: Sandbox) -> Self {
        Self::with_host(BuildHost::new(sandbox))
    }

    /// For [`Self::for_kind`], which may compile the bundled adapters.
    pub fn callee() -> Callee {
        Callee::bundled("the build adapters")
    }

    /// The first adapter that lists the kind, or else the first that takes any kind. Third-party adapters come before
    /// the bundled ones. Blocks.
    pub fn for_kind(&self, kind: &KindName) -> Result<Arc<Adapter>, String> {
        let mut all = self.all();
        all.sort_by_key(|adapter| BUNDLED.iter().position(|bundled| bundled.name == adapter.name));
        let mut fallback = None;
        for adapter in all {
            let kinds = adapter.kinds()?;
            if kinds.contains(kind) {
                return Ok(adapter);
            }
            fallback = fallback.or(kinds.is_empty().then_some(adapter));
        }
        fallback.ok_or_else(|| format!("no build adapter takes a {} of {}", kind.1, kind.0))
    }
}
