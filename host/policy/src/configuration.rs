//! Checks the operator's configuration of a policy.

use ebb_api::{Entries, autoscaling::PREFIX, config::Config};
use ebb_sandbox::{
    Error,
    autoscaler::{Fault, Policy},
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

/// The faults in a Plugin's `configuration`. A policy cannot tell those keys from the config map's, so they are also
/// shown to it as parameters, whose names it checks.
pub fn check_configuration(policy: &Policy, own: &Entries) -> Result<Vec<Fault>, Error> {
    let parameters = own.iter().filter(|(key, _)| !KPA_KEYS.contains(&key.as_str()));
    let parameters = parameters.map(|(key, value)| (format!("{PREFIX}{key}"), value.clone())).collect();
    let faults = policy.configure(&crate::settings(&Config::default().autoscaler, own, &parameters, 0))?;
    let faults =
        faults.err().into_iter().flatten().map(|fault| Fault { key: fault.key.replacen(PREFIX, "", 1), ..fault });
    Ok(faults.filter(|fault| own.contains_key(&fault.key)).collect())
}
