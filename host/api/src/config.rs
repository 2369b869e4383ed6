//! The operator's settings, from the `config-*` maps.

mod autoscaler;
mod certificates;
mod defaults;
mod deployment;
mod domain;
mod features;
mod gc;
pub mod ignored;
mod logging;
mod name_template;
mod network;
mod observability;
mod plugin_keys;
mod reader;
mod request_log;
mod resources;
pub mod rules;
mod runner;
mod saved;
mod selectors;
#[cfg(test)]
mod tests;

use std::{cell::RefCell, collections::BTreeMap};

pub use autoscaler::Autoscaler;
pub use certificates::{Issuer, LOCAL_ISSUER};
pub use defaults::Defaults;
pub use deployment::Deployment;
pub use features::{Features, SecureDefaults};
pub use gc::RevisionGc;
use k8s_openapi::api::core::v1::ConfigMap;
pub use logging::{Level, Logging};
pub use network::{CERT_MANAGER_CLASS, Network, REDIRECTS};
pub use observability::{Collector, Metrics, Observability, Tracing};
pub use plugin_keys::{PluginKeys, PublicKey};
pub use reader::Reader;
pub use request_log::{LineFormat, RequestLog, RequestRecord};
pub use resources::Resources;
pub use runner::Runner;
pub use saved::{SAVED_SECRET, Saved};
pub use selectors::Selectors;

use crate::{
    Entries,
    faults::{Faults, Path},
};

pub const AUTOSCALER: &str = "config-autoscaler";
pub const LOGGING: &str = "config-logging";
pub const OBSERVABILITY: &str = "config-observability";
pub const PLUGIN_KEYS: &str = "config-plugin-keys";

/// Every map that the install creates.
pub const MAPS: [&str; 17] = [
    AUTOSCALER,
    "config-certmanager",
    "config-contour",
    "config-defaults",
    "config-deployment",
    "config-domain",
    "config-features",
    "config-gateway",
    "config-gc",
    "config-istio",
    "config-kourier",
    "config-leader-election",
    LOGGING,
    "config-network",
    OBSERVABILITY,
    PLUGIN_KEYS,
    "config-tracing",
];

/// The entries of a map that ebb reads. kubectl puts a file that is not text in `binaryData`. A key there counts as an
/// invalid entry, since to overlook it would let unsigned plugins load.
pub fn entries_of(name: &str, map: &ConfigMap) -> Entries {
    let binary = map.binary_data.iter().flatten().filter(|_| name == PLUGIN_KEYS);
    binary.map(|(key, _)| (key.clone(), String::new())).chain(map.data.clone().unwrap_or_default()).collect()
}

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub autoscaler: Autoscaler,
    pub gc: RevisionGc,
    pub defaults: Defaults,
    pub deployment: Deployment,
    pub domains: Selectors,
    pub features: Features,
    /// For public hosts.
    pub issuer: Option<Issuer>,
    /// For cluster-local hosts.
    pub local_issuer: Option<Issuer>,
    pub logging: Logging,
    pub network: Network,
    pub observability: Observability,
    pub plugin_keys: PluginKeys,
    /// The maps that ebb does not read itself, by name. A plugin may.
    pub others: BTreeMap<String, Entries>,
}

impl Default for Config {
    fn default() -> Self {
        let (empty, faults) = (Entries::new(), Faults::default());
        let path = faults.root();
        let reader = Reader::new(&empty, &path);
        Self {
            autoscaler: Autoscaler::read(&reader),
            gc: RevisionGc::read(&reader),
            defaults: Defaults::read(&reader),
            deployment: Deployment::read(&reader),
            domains: Selectors::default(),
            features: Features::read(&reader),
            issuer: None,
            local_issuer: Issuer::read_local(&reader),
            logging: Logging::default(),
            network: Network::read(&reader),
            observability: Observability::default(),
            plugin_keys: PluginKeys::None,
            others: BTreeMap::new(),
        }
    }
}

impl Config {
    /// A copy in which the settings of the map `name` are read from `data`. The error lists every invalid entry.
    pub fn with_map(&self, name: &str, data: &Entries) -> Result<Self, Faults> {
        self.with_checked_map(name, data, |_, _| {})
    }

    /// Like [`Self::with_map`], with an extra check whose faults are added to the same list.
    pub fn with_checked_map(
        &self,
        name: &str,
        data: &Entries,
        check: impl FnOnce(&Self, &Path),
    ) -> Result<Self, Faults> {
        let faults = Faults::default();
        let path = faults.root().field("data");
        let mut config = self.clone();
        config.read(name, &Reader::new(data, &path));
        check(&config, &path);
        faults.into_result().map(|()| config)
    }

    /// A warning for each entry of a map that will have no effect.
    pub fn warnings(name: &str, data: &Entries) -> Vec<String> {
        let unknown = Self::unknown_keys(name, data).into_iter();
        let unknown = unknown.map(|key| (key, "ebb does not know this key; check its spelling"));
        let all = ignored::among(name, data).chain(unknown);
        all.map(|(key, why)| format!("data[{key}]: has no effect: {why}")).collect()
    }

    pub(crate) fn unknown_keys<'a>(name: &str, data: &'a Entries) -> Vec<&'a str> {
        let (faults, known_keys) = (Faults::default(), RefCell::default());
        Self::default().read(name, &Reader::new(data, &faults.root()).recording_keys(&known_keys));
        let known_keys = known_keys.into_inner();
        // A policy may read any key of config-autoscaler. Maps such as config-domain have no fixed keys at all.
        let has_fixed_keys = name != AUTOSCALER && !known_keys.is_empty();
        let is_known = |key: &&String| known_keys.contains(*key) || *key == "_example" || ignored::is_listed(name, key);
        data.keys().filter(|key| has_fixed_keys && !is_known(key)).map(String::as_str).collect()
    }

    /// Where a Revision's logs can be read, if `logging.revision-url-template` is set.
    pub fn log_url(&self, revision_uid: &str) -> Option<String> {
        Some(self.observability.log_url.as_ref()?.replace("${REVISION_UID}", revision_uid))
    }

    fn read(&mut self, name: &str, reader: &Reader) {
        match name {
            AUTOSCALER => self.autoscaler = Autoscaler::read(reader),
            "config-certmanager" => {
                (self.issuer, self.local_issuer) = (Issuer::read(reader), Issuer::read_local(reader))
            }
            "config-defaults" => self.defaults = Defaults::read(reader),
            "config-deployment" => self.deployment = Deployment::read(reader),
            "config-domain" => self.domains = domain::read(reader),
            "config-features" => self.features = Features::read(reader),
            "config-gc" => self.gc = RevisionGc::read(reader),
            LOGGING => self.logging = Logging::read(reader),
            "config-network" => self.network = Network::read(reader),
            OBSERVABILITY => self.observability = Observability::read(reader),
            PLUGIN_KEYS => self.plugin_keys = PluginKeys::read(reader),
            _ => {
                let mut data = reader.entries.clone();
                data.remove("_example");
                match data.is_empty() {
                    true => self.others.remove(name),
                    false => self.others.insert(name.into(), data),
                };
            }
        }
    }
}
