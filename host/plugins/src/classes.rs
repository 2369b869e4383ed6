//! The world `ingress`: ingress classes.

mod class;
mod grants;
pub mod kingress;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use ebb_api::{
    config::Config,
    faults::Path,
    ingress::{CLASS_SUFFIX, EBB_CLASS},
    plugin::{Grant, PluginSpec},
};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::{Bundled, Compiled, Limits, Sandbox, World, bundled, ingress::Translator};
use serde::Deserialize;

pub use self::class::{Class, Setup};
use crate::{
    lazy::LazyCode,
    registry::{Registry, WorldHost},
};

pub static BUNDLED: &[Bundled] =
    &[bundled!("contour"), bundled!("gateway-api"), bundled!("istio"), bundled!("kourier")];

pub type Classes = Registry<IngressHost>;

pub struct IngressHost {
    /// By name. A bundled class checks its config map even while a Plugin with a source has taken its name.
    bundled: BTreeMap<&'static str, Arc<Class>>,
}

impl IngressHost {
    pub fn new(sandbox: &Sandbox) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Manifest {
            map: String,
            grants: Vec<Grant>,
        }
        let mut manifests: BTreeMap<String, Manifest> = serde_saphyr::from_str(include_str!("classes/bundled.yaml"))?;
        let classes = BUNDLED.iter().map(|&Bundled { name, component, .. }| {
            let Manifest { map, grants } =
                manifests.remove(name).with_context(|| format!("bundled.yaml lacks {name}"))?;
            let sandbox = sandbox.clone();
            let code = LazyCode::new(move || Translator::load(&sandbox.named(name), component, Limits::TRANSLATION));
            anyhow::Ok((name, Arc::new(Class::bundled(name, map, grants, code))))
        });
        Ok(Self { bundled: classes.collect::<Result<_, _>>()? })
    }

    /// Reports what a bundled plugin finds wrong with its config map. Blocks.
    pub fn check_config_map(&self, map: &str, config: &Config, path: &Path) {
        let class = self.bundled.values().find(|class| class.config_map() == Some(map));
        let Some((class, entries)) = class.zip(config.others.get(map)) else { return };
        for fault in class.configure(entries).ok().and_then(Result::err).unwrap_or_default() {
            path.at(fault.key).refuse(fault.message);
        }
    }
}

impl WorldHost for IngressHost {
    type Plugin = Class;

    const WORLD: World = World::Ingress;
    const BUNDLED: &[Bundled] = BUNDLED;
    const HAS_GRANTS: bool = true;
    const BUNDLED_USE_CONFIG_MAPS: bool = true;

    fn bundled(&self, bundled: &'static Bundled, _: &PluginSpec) -> Arc<Class> {
        self.bundled[bundled.name].clone()
    }

    fn load(&self, name: &str, spec: &PluginSpec, compiled: &Compiled) -> anyhow::Result<Class> {
        let class = Class::third_party(name, spec, Ok(compiled.translator(Self::limits(spec))?));
        class.setup(&Config::default(), false).map_err(|condition| anyhow!(condition.message))?;
        Ok(class)
    }

    fn placeholder(&self, name: &str, spec: &PluginSpec, cause: &str) -> Option<Class> {
        Some(Class::third_party(name, spec, Err(cause.into())))
    }
}

impl Classes {
    /// `class` is a full name, such as `kourier.ingress.networking.knative.dev`. The class `ebb` has no plugin.
    pub fn of_class(&self, class: &str) -> Option<Arc<Class>> {
        self.get(class.strip_suffix(CLASS_SUFFIX).filter(|_| class != EBB_CLASS)?)
    }

    /// Whether ebb, and not some other controller, serves the KIngresses of this class.
    pub fn is_served_by_ebb(&self, class: &str) -> bool {
        class == EBB_CLASS || self.of_class(class).is_some()
    }

    /// Every kind that some class may write.
    pub fn written_kinds(&self) -> BTreeSet<KindName> {
        self.all().iter().chain(self.bundled.values()).flat_map(|class| class.grants.written_kinds()).collect()
    }
}
