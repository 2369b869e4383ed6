//! Knative's pod autoscaler as a library, for `kpa` and the policies that build on it. `docs/autoscaling.md`
//! describes it for users.

mod config;
mod count;
mod decision;
mod load;
mod peak;
mod state;

use ebb_sdk::autoscaler::{Decision, Needs, Observation, Parameters, Policy};

use crate::config::{Config, Metric};
pub use crate::{
    count::{Count, MAX_PODS},
    load::{is_busy, round_up},
};

pub struct Kpa(Config);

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
        Ok(self.count(observation, &observation.state, 0).into())
    }
}

impl Kpa {
    /// The least time for which the last pod stays after the last request has ended.
    pub fn keep_alive_ms(&self) -> u64 {
        // A rate counts arrivals, so its delay may be over before a long request is.
        let delay_ms = if self.0.metric == Metric::Concurrency { self.0.scale_down_delay_ms } else { 0 };
        (u64::from(self.0.stable_seconds) * 1000).saturating_add(delay_ms).saturating_add(self.0.retention_ms)
    }

    /// The pods for the requests alone. `state` is that of the last count.
    ///
    /// `floor` is how many pods the caller keeps whatever the load. The count is not raised to `floor`, but
    /// pods that only `floor` or min-scale keeps need no regular calls.
    pub fn count(&self, observation: &Observation, state: &[u8], floor: u32) -> Count {
        decision::decide(&self.0, observation, state, floor.max(observation.bounds.min))
    }
}
