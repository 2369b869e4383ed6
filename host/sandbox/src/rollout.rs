//! Plugins of the `rollout` world.

use std::time::Duration;

pub use crate::bindings::{
    strategy::{Action, Decision, Observation, Phase, PodLimit, Pods, Responses, Settings, Shares, Side},
    types::Fault,
};
use crate::{Error, Limits, Sandbox, bindings::strategy::GuestIndices, plugin::Plugin};

/// A compiled rollout strategy.
pub struct Strategy(pub(crate) Plugin<GuestIndices>);

impl Strategy {
    /// Compiles a component, and checks that it is a strategy that starts within `limits`.
    pub fn load(sandbox: &Sandbox, component: &[u8], limits: Limits) -> Result<Self, Error> {
        Plugin::load(sandbox, component, limits).map(Self)
    }

    /// As [`Policy::sharing_an_instance`](crate::autoscaler::Policy::sharing_an_instance).
    pub fn sharing_an_instance(&self) -> Self {
        Self(self.0.sharing_an_instance())
    }

    /// Asks what is wrong with these settings.
    pub fn configure(&self, settings: &Settings) -> Result<Vec<Fault>, Error> {
        self.0.call(|strategy, store| strategy.call_configure(store, settings))
    }

    /// Asks for a decision, which is the caller's to check.
    pub fn decide(&self, observation: &Observation) -> Result<Result<Decision, String>, Error> {
        let now = Duration::from_millis(observation.now_ms);
        self.0.call_at(Some(now), |strategy, store| strategy.call_decide(store, observation))
    }
}
