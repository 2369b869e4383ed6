//! Plugins of the `autoscaler` world.

use std::{sync::Arc, time::Duration};

use crate::{
    Error, Limits, Sandbox,
    bindings::policy::GuestIndices,
    limits::{MAX_QUERIES, MAX_QUERY_BYTES},
    plugin::Plugin,
    revision::{Reads, Source},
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

    /// The same policy, whose calls share one instance and so cost a fraction. Only for a simulation: a policy that
    /// changes its global variables would see them again, and might decide otherwise than it would live.
    ///
    /// From its first call until it is dropped, it holds one of the sandbox's [`SLOTS`](crate::SLOTS).
    pub fn sharing_an_instance(&self) -> Self {
        Self(self.0.sharing_an_instance())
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

    /// Like [`Self::decide_for`], where the policy's reads find nothing.
    pub fn decide(&self, observation: &Observation) -> Result<Result<Decision, String>, Error> {
        self.decide_for(observation, Arc::new(Reads::default()), &mut Reads::default())
    }

    /// Asks for a decision. The count in it is the caller's to check. Leaves in `reads` what the policy has read from
    /// `revision`, even if it then fails.
    pub fn decide_for(
        &self,
        observation: &Observation,
        revision: Arc<dyn Source>,
        reads: &mut Reads,
    ) -> Result<Result<Decision, String>, Error> {
        let answer = self.0.call_at(Some(Duration::from_millis(observation.now_ms)), |policy, store| {
            store.data_mut().revision.source = Some(revision.clone());
            let answer = policy.call_decide(&mut *store, observation);
            *reads = std::mem::take(&mut store.data_mut().revision.reads);
            answer
        });
        match answer? {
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
