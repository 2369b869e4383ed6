//! Scaling policies: how many pods a revision should have.
//!
//! ```
//! use ebb_sdk::Fault;
//! use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Policy, Scale, Settings, Wake};
//!
//! struct PodForEachRequest;
//!
//! impl Policy for PodForEachRequest {
//!     fn configure(_: &Settings) -> Result<Needs, Vec<Fault>> {
//!         Ok(Needs { history_seconds: 0, queries: vec![] })
//!     }
//!
//!     fn decide(observation: &Observation) -> Result<Decision, String> {
//!         let requests = observation.in_flight + observation.queued;
//!         let reason = format!("{requests} requests");
//!         Ok(Decision { scale: Scale::Pods(requests), reason, state: vec![], wake: Wake::Tick })
//!     }
//! }
//!
//! autoscaler::export!(PodForEachRequest);
//! ```

/// Makes a [`Policy`] the plugin that this crate builds.
#[doc(inline)]
pub use crate::__export_policy as export;
pub use crate::bindings::autoscaler::exports::ebb::plugin::policy::{
    Bounds, Decision, Horizontal, Needs, Observation, Pods, Query, Sample, Scale, Settings, Wake,
};
use crate::{Fault, bindings::autoscaler::exports::ebb::plugin::policy::Guest};

/// Decides how many pods a revision should have.
pub trait Policy {
    /// Checks the settings, and returns every fault, or else what [`decide`](Self::decide) needs to see.
    ///
    /// Called at admission, so that a mistake is refused there, and again whenever the settings change.
    fn configure(settings: &Settings) -> Result<Needs, Vec<Fault>>;

    /// Decides, or says why it cannot. The host applies the revision's bounds to the count.
    ///
    /// Calls come at irregular times, many a second in a burst, so measure time by [`Observation::now_ms`].
    fn decide(observation: &Observation) -> Result<Decision, String>;
}

impl<T: Policy> Guest for T {
    fn configure(settings: Settings) -> Result<Needs, Vec<Fault>> {
        <T as Policy>::configure(&settings)
    }

    fn decide(observation: Observation) -> Result<Decision, String> {
        <T as Policy>::decide(&observation)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_policy {
    ($policy:ty) => {
        $crate::__export!(autoscaler, Policy, $policy);
    };
}
