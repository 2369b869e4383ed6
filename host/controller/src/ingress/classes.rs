//! The ingress classes: the bundled plugins, and those of `Plugin` resources.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::Config,
    faults::Path,
    ingress::{CLASS_SUFFIX, EBB_CLASS},
    plugin::{Access, Grant, Plugin, PluginSpec},
    status::{Reported, Verdict},
};
use ebb_cache::Key;
use ebb_sandbox::{
    Limits, Sandbox,
    ingress::{Fault, Needs, Translator},
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use super::grants::Grants;
use crate::{cluster::Cluster, objects::Kind};

fn component(name: &str) -> &'static [u8] {
    match name {
        "contour" => include_bytes!(concat!(env!("OUT_DIR"), "/ebb-contour.wasm")),
        "gateway-api" => include_bytes!(concat!(env!("OUT_DIR"), "/ebb-gateway-api.wasm")),
        "istio" => include_bytes!(concat!(env!("OUT_DIR"), "/ebb-istio.wasm")),
        _ => include_bytes!(concat!(env!("OUT_DIR"), "/ebb-kourier.wasm")),
    }
}

pub struct Classes {
    sandbox: Sandbox,
    /// By name, like `installed`, which comes first.
    bundled: BTreeMap<String, Arc<Class>>,
    installed: Mutex<BTreeMap<String, Installed>>,
}

#[derive(Default)]
struct Installed {
    /// The spec and the digest of the last attempt, and how that went.
    tried: Option<(PluginSpec, String)>,
    verdict: Verdict,
    /// The last version that loaded, and its digest.
    good: Option<(Arc<Class>, String)>,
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
        struct Bundled {
            map: String,
            grants: Vec<Grant>,
        }
        let bundled: BTreeMap<String, Bundled> = serde_saphyr::from_str(include_str!("bundled.yaml"))?;
        let bundled = bundled.into_iter().map(|(name, Bundled { map, grants })| {
            (name.clone(), Arc::new(Class::new(name, grants, Configuration::Map(map), &sandbox)))
        });
        Ok(Self { bundled: bundled.collect(), sandbox, installed: Mutex::default() })
    }

    /// The plugin of a class, which is given in full.
    pub fn get(&self, class: &str) -> Option<Arc<Class>> {
        let name = class.strip_suffix(CLASS_SUFFIX).filter(|_| class != EBB_CLASS)?;
        let installed = self.installed.lock().get(name).and_then(|one| Some(one.good.as_ref()?.0.clone()));
        installed.or_else(|| self.bundled.get(name).cloned())
    }

    pub fn is_claimed(&self, class: &str) -> bool {
        class == EBB_CLASS || self.get(class).is_some()
    }

    pub fn written_kinds(&self) -> BTreeSet<Kind> {
        let installed = self.installed.lock();
        let classes = installed.values().flat_map(|one| &one.good).map(|(class, _)| class).chain(self.bundled.values());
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

    /// Brings one installed plugin up to date. Returns whether another version is now in use.
    pub async fn load(&self, cluster: &Cluster, name: &str) -> bool {
        let Some(plugin) = cluster.plugins.get(&Key::new("", name)) else {
            return self.installed.lock().remove(name).is_some();
        };
        let bytes = source(cluster, &plugin.spec);
        let digest =
            bytes.as_ref().map_or_else(Clone::clone, |bytes| format!("sha256:{}", ebb_registry::sha256(bytes)));
        let attempt = Some((plugin.spec.clone(), digest.clone()));
        if self.installed.lock().get(name).is_some_and(|known| known.tried == attempt) {
            return false;
        }
        let configuration = Configuration::Fixed(plugin.spec.configuration.clone());
        let class = Class::new(name.into(), plugin.spec.grants.clone(), configuration, &self.sandbox);
        let compile = move || {
            let translator = Translator::load(&class.sandbox, &bytes?, Limits::TRANSLATION);
            class.translator.get_or_init(|| translator.map_err(|error| error.to_string()));
            class.setup(&Config::default()).map(|_| Arc::new(class)).map_err(|verdict| verdict.message)
        };
        let loaded = spawn_blocking(compile).await.unwrap_or_else(|error| Err(error.to_string()));

        let mut installed = self.installed.lock();
        let known = installed.entry(name.into()).or_default();
        known.tried = attempt;
        known.verdict =
            loaded.as_ref().map_or_else(|message| Verdict::failed("NotLoaded", message), |_| Verdict::good());
        loaded.map(|class| known.good = Some((class, digest))).is_ok()
    }

    pub async fn report(&self, cluster: &Cluster, name: &str) -> anyhow::Result<()> {
        let Some(plugin) = cluster.plugins.get(&Key::new("", name)) else { return Ok(()) };
        let mut status = plugin.next_status();
        {
            let installed = self.installed.lock();
            let Some(known) =
                installed.get(name).filter(|known| known.tried.as_ref().is_some_and(|(spec, _)| *spec == plugin.spec))
            else {
                return Ok(());
            };
            status.digest = known.good.as_ref().map(|(_, digest)| digest.clone());
            status.common.conclude(plugin.metadata.generation, [("Loaded", known.verdict.clone())], Timestamp::now());
        }
        cluster
            .report_through(kube::Api::<Plugin>::all(cluster.client.clone()), &cluster.plugins, &plugin, status)
            .await
    }
}

fn source(cluster: &Cluster, spec: &PluginSpec) -> Result<Vec<u8>, String> {
    let entry = spec.source.config_map.as_ref().ok_or("spec.source names no configMap.")?;
    let map = cluster.maps.get(&Key::new(SYSTEM_NAMESPACE, &entry.name));
    let bytes = map.and_then(|map| Some(map.binary_data.as_ref()?.get(&entry.key)?.0.clone()));
    bytes.ok_or_else(|| {
        format!("There is no ConfigMap {:?} in {SYSTEM_NAMESPACE} with {:?} in its binaryData.", entry.name, entry.key)
    })
}

impl Class {
    fn new(name: String, grants: Vec<Grant>, configuration: Configuration, sandbox: &Sandbox) -> Self {
        let (translator, setup) = Default::default();
        Self { name, grants: Grants(grants), configuration, sandbox: sandbox.clone(), translator, setup }
    }

    pub fn failed(&self, reason: &str, what: impl std::fmt::Display) -> Verdict {
        Verdict::failed(reason, format!("The ingress plugin {} {what}.", self.name))
    }

    /// Where an operator changes the class's settings.
    pub fn settings(&self) -> String {
        match &self.configuration {
            Configuration::Map(map) => map.clone(),
            Configuration::Fixed(_) => format!("the Plugin {}", self.name),
        }
    }

    /// Blocks.
    pub fn translator(&self) -> Result<&Translator, Verdict> {
        let load = || {
            Translator::load(&self.sandbox, component(&self.name), Limits::TRANSLATION)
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
    pub fn setup(&self, config: &Config) -> Result<Arc<Setup>, Verdict> {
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

    fn configure(&self, entries: &Entries) -> Result<Result<Needs, Vec<Fault>>, Verdict> {
        let answer = self.translator()?.configure(&entries.clone().into_iter().collect());
        answer.map_err(|error| self.failed("PluginFailed", format_args!("failed: {error}")))
    }
}
