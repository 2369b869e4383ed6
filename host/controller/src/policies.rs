//! The scaling policies, by class.

use std::{collections::BTreeMap, fs, path::Path as FilePath};

use anyhow::{Context, ensure};
use ebb_api::{Entries, autoscaling::KPA_CLASS, config::Autoscaler, faults::Path, keys, names};
use ebb_sandbox::{
    Limits, Sandbox,
    autoscaler::{Policy, Settings},
};

const KPA: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/ebb-kpa.wasm"));

pub struct Policies {
    pub kpa: Policy,
    others: BTreeMap<String, Policy>,
}

impl Policies {
    /// A file that does not load is reported and left out, so that its revisions fall back to `kpa`.
    pub fn load(sandbox: &Sandbox, directory: Option<&FilePath>) -> anyhow::Result<Self> {
        let mut policies = Self { kpa: Policy::load(sandbox, KPA, Limits::POLICY)?, others: BTreeMap::new() };
        let Some(directory) = directory else { return Ok(policies) };
        for entry in fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))? {
            let file = entry?.path();
            let Some(name) = file.file_name().and_then(|name| name.to_str()?.strip_suffix(".wasm")) else { continue };
            let load = || {
                ensure!(names::is_label(name), "its name must be lower-case letters, digits and hyphens");
                Ok(Policy::load(sandbox, &fs::read(&file)?, Limits::POLICY)?)
            };
            match load() {
                Ok(policy) => drop(policies.others.insert(format!("{name}.autoscaling.ebb.dev"), policy)),
                Err(error) => tracing::error!("cannot load the policy {}: {error:#}", file.display()),
            }
        }
        Ok(policies)
    }

    pub fn get(&self, class: &str) -> Option<&Policy> {
        if class == KPA_CLASS { Some(&self.kpa) } else { self.others.get(class) }
    }

    /// Reports what a revision's policy finds wrong with its annotations.
    pub fn check(&self, config: &Autoscaler, annotations: &Entries, concurrency_limit: u32, path: &Path) {
        let settings = settings(config, annotations, concurrency_limit);
        self.check_class(config.class_of(annotations), &settings, keys::SCALING_CLASS.preferred(), path);
    }

    /// Reports what the default policy and the fallback find wrong with `config-autoscaler`.
    pub fn check_defaults(&self, config: &Autoscaler, path: &Path) {
        let settings = settings(config, &Entries::new(), 0);
        for class in [KPA_CLASS].into_iter().chain((config.class != KPA_CLASS).then_some(&*config.class)) {
            self.check_class(class, &settings, "pod-autoscaler-class", path);
        }
    }

    fn check_class(&self, class: &str, settings: &Settings, class_key: &str, path: &Path) {
        let Some(policy) = self.get(class) else {
            let classes: Vec<_> = [KPA_CLASS].into_iter().chain(self.others.keys().map(String::as_str)).collect();
            return path.at(class_key).expected(format_args!("a loaded policy ({})", classes.join(", ")), class);
        };
        // A policy that fails here blocks no deployment: `kpa` stands in, and the Revision says why.
        for fault in policy.configure(settings).ok().and_then(Result::err).unwrap_or_default() {
            path.at(fault.key).refuse(fault.message);
        }
    }
}

pub fn settings(config: &Autoscaler, annotations: &Entries, container_concurrency: u32) -> Settings {
    Settings {
        parameters: annotations.clone().into_iter().filter(|(key, _)| keys::is_scaling(key)).collect(),
        configuration: config.entries.clone().into_iter().collect(),
        container_concurrency,
    }
}
