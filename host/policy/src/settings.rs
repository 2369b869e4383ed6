//! Builds a policy's settings, and checks the operator's part of them.

use ebb_api::{
    Entries,
    autoscaling::PREFIX,
    config::{Autoscaler, Config},
    keys,
};
use ebb_sandbox::{
    Error,
    autoscaler::{Fault, Policy, Settings},
};

/// The keys of `config-autoscaler` that `kpa`, and each policy that is built on it, reads.
const KPA_KEYS: [&str; 13] = [
    "activator-capacity",
    "container-concurrency-target-default",
    "container-concurrency-target-percentage",
    "max-scale-down-rate",
    "max-scale-up-rate",
    "panic-threshold-percentage",
    "panic-window-percentage",
    "requests-per-second-target-default",
    "scale-down-delay",
    "scale-to-zero-grace-period",
    "scale-to-zero-pod-retention-period",
    "stable-window",
    "target-burst-capacity",
];

/// `plugin_config` is the `configuration` of the policy's Plugin, which overrides `config-autoscaler`.
pub fn settings(
    config: &Autoscaler,
    plugin_config: &Entries,
    annotations: &Entries,
    container_concurrency: u32,
) -> Settings {
    let mut configuration = config.entries.clone();
    configuration.extend(plugin_config.clone());
    Settings {
        parameters: annotations.clone().into_iter().filter(|(key, _)| keys::is_scaling(key)).collect(),
        configuration: configuration.into_iter().collect(),
        container_concurrency,
    }
}

/// The faults in a Plugin's `configuration`. A policy ignores unknown configuration keys, which may belong to
/// `config-autoscaler`. To catch a misspelt key, this also passes the keys as parameters, whose names a policy checks.
pub fn check_configuration(policy: &Policy, plugin_config: &Entries) -> Result<Vec<Fault>, Error> {
    let parameters = plugin_config.iter().filter(|(key, _)| !KPA_KEYS.contains(&key.as_str()));
    let parameters = parameters.map(|(key, value)| (format!("{PREFIX}{key}"), value.clone())).collect();
    let faults = policy.configure(&settings(&Config::default().autoscaler, plugin_config, &parameters, 0))?;
    let faults =
        faults.err().into_iter().flatten().map(|fault| Fault { key: fault.key.replacen(PREFIX, "", 1), ..fault });
    Ok(faults.filter(|fault| plugin_config.contains_key(&fault.key)).collect())
}
