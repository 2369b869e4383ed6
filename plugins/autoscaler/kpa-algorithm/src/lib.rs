//! Knative's pod autoscaler as a library, for `kpa` and the policies that build on it. `docs/autoscaling.md`
//! describes it for users.

mod config;
mod decision;
mod load;
mod peak;
mod state;

use ebb_sdk::autoscaler::{Decision, Needs, Observation, Parameters, Wake};

use crate::config::Config;
pub use crate::load::{is_busy, round_up};

/// The most pods that the host accepts from a policy.
pub const MAX_PODS: u32 = 10_000;

pub struct Kpa(Config);

/// A decision that is known to be a count.
pub struct Count {
    pub pods: u32,
    pub reason: String,
    pub state: Vec<u8>,
    pub wake: Wake,
}

impl Kpa {
    pub fn configure(parameters: &mut Parameters) -> Self {
        let (config, faults) = Config::read(parameters.settings());
        faults.into_iter().for_each(|fault| parameters.report(fault));
        Self(config)
    }

    pub fn needs(&self) -> Needs {
        Needs::history(self.0.stable_seconds)
    }

    /// The pods for the requests alone. `state` is that of the last count.
    ///
    /// `floor` is how many pods the caller keeps whatever the load. The count is not raised to it, but pods that only
    /// it or min-scale keeps need no watching.
    pub fn count(&self, observation: &Observation, state: &[u8], floor: u32) -> Count {
        decision::decide(&self.0, observation, state, floor.max(observation.bounds.min))
    }
}

impl Count {
    /// Takes `pods` and its reason, unless the requests need more.
    pub fn at_least(self, pods: u32, reason: String) -> Self {
        if pods >= self.pods { Self { pods, reason, ..self } } else { self }
    }

    /// Also asks for a call at this time, or within a tick of it.
    pub fn waking_by(self, time_ms: Option<u64>) -> Self {
        match (self.wake, time_ms) {
            (Wake::Idle, Some(time_ms)) => Self { wake: Wake::At(time_ms), ..self },
            _ => self,
        }
    }
}

impl From<Count> for Decision {
    fn from(count: Count) -> Self {
        Self::pods(count.pods, count.reason).with_state(count.state).with_wake(count.wake)
    }
}
