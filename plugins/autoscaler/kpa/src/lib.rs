//! Knative's pod autoscaler as an ebb policy. `docs/autoscaling.md` describes it for users.

mod config;
mod decision;
mod load;
mod peak;
mod state;

use ebb_sdk::{
    Fault,
    autoscaler::{self, Decision, Needs, Observation, Policy, Settings},
};

use crate::config::Config;

/// The most pods that the host accepts from a policy.
const MAX_PODS: u32 = 10_000;

struct Kpa;

impl Policy for Kpa {
    fn configure(settings: &Settings) -> Result<Needs, Vec<Fault>> {
        let (config, faults) = Config::read(settings);
        if !faults.is_empty() {
            return Err(faults);
        }
        Ok(Needs { history_seconds: config.stable_seconds, queries: Vec::new() })
    }

    fn decide(observation: &Observation) -> Result<Decision, String> {
        // As the fallback, this policy meets settings that were meant for another, and must still decide.
        let (config, _) = Config::read(&observation.settings);
        Ok(decision::decide(&config, observation))
    }
}

autoscaler::export!(Kpa);
