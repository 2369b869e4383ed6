//! Plugins of the `autoscaler` world.

use std::time::Duration;

use crate::{
    Error, Limits, Sandbox,
    bindings::policy::GuestIndices,
    limits::{MAX_QUERIES, MAX_QUERY_BYTES},
    plugin::Plugin,
};
pub use crate::{
    bindings::{
        policy::{Bounds, Decision, Horizontal, Needs, Observation, Pods, Query, Sample, Scale, Settings, Wake},
        types::{Entries, Fault},
    },
    limits::{MAX_HISTORY_SECONDS, MAX_STATE_BYTES},
};

/// A compiled scaling policy.
pub struct Policy(pub(crate) Plugin<GuestIndices>);

impl Policy {
    /// Compiles a component, and checks that it is a policy that starts within `limits`.
    pub fn load(sandbox: &Sandbox, component: &[u8], limits: Limits) -> Result<Self, Error> {
        Plugin::load(sandbox, component, limits).map(Self)
    }

    /// Asks what the policy needs with these settings, or what is wrong with them.
    pub fn configure(&self, settings: &Settings) -> Result<Result<Needs, Vec<Fault>>, Error> {
        match self.0.call(|policy, store| policy.call_configure(store, settings))? {
            Ok(Needs { history_seconds: seconds, .. }) if seconds > MAX_HISTORY_SECONDS => {
                Err(self.0.usage.record_failure(Error::HistoryTooLong { seconds }))
            }
            Ok(Needs { queries, .. }) if queries.len() > MAX_QUERIES || queries.iter().any(is_too_long) => {
                Err(self.0.usage.record_failure(Error::QueriesTooLarge))
            }
            answer => Ok(answer),
        }
    }

    /// Asks for a decision. The count in it is the caller's to check.
    pub fn decide(&self, observation: &Observation) -> Result<Result<Decision, String>, Error> {
        let now = Duration::from_millis(observation.now_ms);
        match self.0.call_at(now, |policy, store| policy.call_decide(store, observation))? {
            Ok(Decision { state, .. }) if state.len() > MAX_STATE_BYTES => {
                Err(self.0.usage.record_failure(Error::StateTooLarge { bytes: state.len() }))
            }
            answer => Ok(answer),
        }
    }
}

fn is_too_long(query: &Query) -> bool {
    query.name.len() + query.endpoint.len() + query.expression.len() > MAX_QUERY_BYTES
}
