//! The ingress classes: the bundled plugins, and those of `Plugin` resources.

mod grants;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use ebb_api::{
    Entries,
    config::Config,
    faults::Path,
    ingress::{CLASS_SUFFIX, EBB_CLASS},
    plugin::{Access, Grant, PluginSpec},
    status::Condition,
};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::{
    Bundled, Limits, Sandbox, bundled,
    ingress::{Fault, Needs, Translator},
};
use parking_lot::Mutex;
use serde::Deserialize;

use self::grants::Grants;
use crate::Callee;

pub static BUNDLED: &[Bundled] =
    &[bundled!("contour"), bundled!("gateway-api"), bundled!("istio"), bundled!("kourier")];

pub struct Classes {
    sandbox: Sandbox,
    /// By name, like `installed`, which comes first.
    bundled: BTreeMap<String, Arc<Class>>,
    installed: Mutex<BTreeMap<String, Arc<Class>>>,
}

pub struct Class {
    pub name: String,
    pub grants: Grants,
    configuration: Configuration,
    sandbox: Sandbox,
    /// A bundled plugin is compiled when it is first needed.
    translator: OnceLock<Result<Translator, String>>,
    setup: Mutex<Option<Arc<Setup>>>,
}

enum Configuration {
    Map(String),
    Fixed(Entries),
}

/// A configuration that a plugin has accepted.
pub struct Setup {
    pub configuration: Vec<(String, String)>,
    pub needs: Needs,
}

impl Classes {
    pub fn new(sandbox: Sandbox) -> anyhow::Result<Self> {
        #[derive(Deserialize)]
        struct Defaults {
            map: String,
            grants: Vec<Grant>,
        }
        let bundled: BTreeMap<String, Defaults> = serde_saphyr::from_str(include_str!("classes/bundled.yaml"))?;
        let bundled = bundled.into_iter().map(|(name, Defaults { map, grants })| {
            (name.clone(), Arc::new(Class::new(name, grants, Configuration::Map(map), &sandbox)))
        });
        Ok(Self { bundled: bundled.collect(), sandbox, installed: Mutex::default() })
    }

    /// The plugin of a class, which is given in full.
    pub fn get(&self, class: &str) -> Option<Arc<Class>> {
        let name = class.strip_suffix(CLASS_SUFFIX).filter(|_| class != EBB_CLASS)?;
        let installed = self.installed.lock().get(name).cloned();
        installed.or_else(|| self.bundled.get(name).cloned())
    }

    pub fn is_claimed(&self, class: &str) -> bool {
        class == EBB_CLASS || self.get(class).is_some()
    }

    pub fn written_kinds(&self) -> BTreeSet<KindName> {
        let installed = self.installed.lock();
        let classes = installed.values().chain(self.bundled.values());
        let grants = classes.flat_map(|class| &class.grants.0).filter(|grant| grant.access != Access::Read);
        grants.map(|grant| (grant.api_version.clone(), grant.kind.clone())).collect()
    }

    /// Reports what a bundled plugin finds wrong with its config map. It may block, to compile the plugin.
    pub fn check(&self, map: &str, config: &Config, path: &Path) {
        let reads = |class: &&Arc<Class>| matches!(&class.configuration, Configuration::Map(own) if own == map);
        let (Some(class), Some(entries)) = (self.bundled.values().find(reads), config.others.get(map)) else { return };
        for fault in class.configure(entries).ok().and_then(Result::err).unwrap_or_default() {
            path.at(fault.key).refuse(fault.message);
        }
    }

    /// The class of a Plugin, with its translator or why it has none.
    pub fn prepare(&self, name: &str, spec: &PluginSpec, translator: Result<Translator, String>) -> Class {
        let configuration = Configuration::Fixed(spec.configuration.clone());
        Class {
            translator: translator.into(),
            ..Class::new(name.into(), spec.grants.clone(), configuration, &self.sandbox)
        }
    }

    pub fn install(&self, name: &str, class: Option<Class>) {
        match class {
            Some(class) => self.installed.lock().insert(name.into(), Arc::new(class)),
            None => self.installed.lock().remove(name),
        };
    }
}

impl Class {
    fn new(name: String, grants: Vec<Grant>, configuration: Configuration, sandbox: &Sandbox) -> Self {
        let (translator, setup) = Default::default();
        Self { name, grants: Grants(grants), configuration, sandbox: sandbox.clone(), translator, setup }
    }

    pub fn callee(&self) -> Callee {
        Callee { name: self.name.clone(), is_third_party: matches!(self.configuration, Configuration::Fixed(_)) }
    }

    pub fn failed(&self, reason: &str, what: impl std::fmt::Display) -> Condition {
        Condition::failed(reason, format!("The ingress plugin {} {what}.", self.name))
    }

    /// Where an operator changes the class's settings.
    pub fn settings(&self) -> String {
        match &self.configuration {
            Configuration::Map(map) => map.clone(),
            Configuration::Fixed(_) => format!("the Plugin {}", self.name),
        }
    }

    /// Blocks.
    pub fn translator(&self) -> Result<&Translator, Condition> {
        let load = || {
            let bundled = BUNDLED.iter().find(|bundled| bundled.name == self.name).ok_or("it is not bundled")?;
            Translator::load(&self.sandbox.named(&self.name), bundled.component, Limits::TRANSLATION)
                .map_err(|error| error.to_string())
        };
        self.translator
            .get_or_init(load)
            .as_ref()
            .map_err(|error| self.failed("PluginFailed", format_args!("does not load: {error}")))
    }

    /// `None` if the plugin has not been asked about the current configuration.
    pub fn known_setup(&self, config: &Config) -> Option<Arc<Setup>> {
        let current = Vec::from_iter(self.entries(config).cloned().unwrap_or_default());
        self.setup.lock().clone().filter(|setup| setup.configuration == current)
    }

    /// Blocks.
    pub fn setup(&self, config: &Config) -> Result<Arc<Setup>, Condition> {
        if let Some(known) = self.known_setup(config) {
            return Ok(known);
        }
        let entries = self.entries(config).cloned().unwrap_or_default();
        let needs = self.configure(&entries)?.map_err(|faults| {
            let faults: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message)).collect();
            self.failed("InvalidConfiguration", format_args!("refuses its configuration: {}", faults.join("; ")))
        })?;
        Ok(self.setup.lock().insert(Arc::new(Setup { configuration: entries.into_iter().collect(), needs })).clone())
    }

    fn entries<'a>(&'a self, config: &'a Config) -> Option<&'a Entries> {
        match &self.configuration {
            Configuration::Map(map) => config.others.get(map),
            Configuration::Fixed(entries) => Some(entries),
        }
    }

    fn configure(&self, entries: &Entries) -> Result<Result<Needs, Vec<Fault>>, Condition> {
        let answer = self.translator()?.configure(&entries.clone().into_iter().collect());
        answer.map_err(|error| self.failed("PluginFailed", format_args!("failed: {error}")))
    }
}
