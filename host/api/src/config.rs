//! The operator's settings, from the `config-*` maps. Keys that ebb does not know are ignored.

mod autoscaler;
mod certificates;
mod defaults;
mod deployment;
mod domain;
mod features;
mod network;
mod reader;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use autoscaler::Autoscaler;
pub use certificates::Issuer;
pub use defaults::Defaults;
pub use deployment::Deployment;
pub use domain::Domains;
pub use features::{Features, SecureDefaults};
pub use network::{CERT_MANAGER_CLASS, Network, REDIRECTS};
pub use reader::{Reader, rules};

use crate::{
    Entries,
    faults::{Faults, Path},
};

pub const AUTOSCALER: &str = "config-autoscaler";

/// Every map that the install creates.
pub const MAPS: [&str; 13] = [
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
    "config-network",
    "config-observability",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub autoscaler: Autoscaler,
    pub defaults: Defaults,
    pub deployment: Deployment,
    pub domains: Domains,
    pub features: Features,
    pub issuer: Option<Issuer>,
    pub network: Network,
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
            defaults: Defaults::read(&reader),
            deployment: Deployment::read(&reader),
            domains: Domains::read(&reader),
            features: Features::read(&reader),
            issuer: None,
            network: Network::read(&reader),
            others: BTreeMap::new(),
        }
    }
}

impl Config {
    /// These settings with one map's part replaced, or everything that is wrong with that map.
    pub fn with_map(&self, name: &str, data: &Entries) -> Result<Self, Faults> {
        self.with_checked_map(name, data, |_, _| {})
    }

    /// Like [`Self::with_map`], with a further check that reports among the others.
    pub fn with_checked_map(
        &self,
        name: &str,
        data: &Entries,
        check: impl FnOnce(&Self, &Path),
    ) -> Result<Self, Faults> {
        let faults = Faults::default();
        let path = faults.root().field("data");
        let reader = Reader::new(data, &path);
        let mut config = self.clone();
        match name {
            AUTOSCALER => config.autoscaler = Autoscaler::read(&reader),
            "config-defaults" => config.defaults = Defaults::read(&reader),
            "config-deployment" => config.deployment = Deployment::read(&reader),
            "config-domain" => config.domains = Domains::read(&reader),
            "config-features" => config.features = Features::read(&reader),
            "config-network" => config.network = Network::read(&reader),
            "config-certmanager" => config.issuer = Issuer::read(&reader),
            _ => {
                let mut data = data.clone();
                data.remove("_example");
                match data.is_empty() {
                    true => config.others.remove(name),
                    false => config.others.insert(name.into(), data),
                };
            }
        }
        check(&config, &path);
        faults.into_result().map(|()| config)
    }
}
