//! Knative's pod autoscaler as an ebb policy. `docs/autoscaling.md` describes it for users.

mod config;
mod decision;
mod load;
mod peak;
mod state;

use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy};

use crate::config::Config;

/// The most pods that the host accepts from a policy.
const MAX_PODS: u32 = 10_000;

struct Kpa(Config);

impl Policy for Kpa {
    fn configure(parameters: &mut Parameters) -> Self {
        let (config, faults) = Config::read(parameters.settings());
        faults.into_iter().for_each(|fault| parameters.report(fault));
        Self(config)
    }

    fn needs(&self) -> Needs {
        Needs::history(self.0.stable_seconds)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        Ok(decision::decide(&self.0, observation))
    }
}

autoscaler::export!(Kpa);
