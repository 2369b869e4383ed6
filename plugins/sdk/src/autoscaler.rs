//! Scaling policies: how many pods a revision should have.
//!
//! ```
//! use ebb_sdk::autoscaler::{self, Decision, Observation, Parameters, Policy};
//!
//! struct Headroom {
//!     spare: u32,
//! }
//!
//! impl Policy for Headroom {
//!     fn configure(parameters: &mut Parameters) -> Self {
//!         Self { spare: parameters.number("spare", 0..=100).unwrap_or(1) }
//!     }
//!
//!     fn decide(&self, observation: &Observation) -> Result<Decision, String> {
//!         let requests = observation.in_flight + observation.queued;
//!         Ok(Decision::pods(requests + self.spare, format!("{requests} requests")))
//!     }
//! }
//!
//! autoscaler::export!(Headroom);
//! ```

mod revision;
mod shortcuts;

pub use self::revision::{Bucket, Distribution, Identity, PodUsage, Responses, Statuses, Usage};
/// Makes a [`Policy`] the plugin that this crate builds.
#[doc(inline)]
pub use crate::__export_policy as export;
pub use crate::bindings::autoscaler::exports::ebb::plugin::policy::{
    Bounds, Decision, Horizontal, Needs, Observation, Pods, Query, Sample, Scale, Settings, Wake,
};
pub use crate::parameters::Parameters;
use crate::{Fault, bindings::autoscaler::exports::ebb::plugin::policy::Guest};

/// Decides how many pods a revision should have.
///
/// A value of this type lasts for one call. What must outlast it goes in [`Decision::state`].
pub trait Policy: Sized {
    /// Reads the parameters. A value that is wrong, or a name that this does not read, is refused at apply.
    fn configure(parameters: &mut Parameters) -> Self;

    /// What [`decide`](Self::decide) needs to see. By default that is no history and no outside metric.
    fn needs(&self) -> Needs {
        Needs::history(0)
    }

    /// Decides, or says why it cannot. The host applies the revision's bounds to the count.
    ///
    /// Calls come at irregular times, many a second in a burst, so measure time by [`Observation::now_ms`].
    fn decide(&self, observation: &Observation) -> Result<Decision, String>;
}

/// Configures a policy as the host does at apply. For unit tests.
pub fn configure<P: Policy>(settings: &Settings) -> Result<P, Vec<Fault>> {
    let mut parameters = Parameters::new(settings);
    let policy = P::configure(&mut parameters);
    let faults = parameters.into_faults();
    if faults.is_empty() { Ok(policy) } else { Err(faults) }
}

impl<P: Policy> Guest for P {
    fn configure(settings: Settings) -> Result<Needs, Vec<Fault>> {
        configure::<P>(&settings).map(|policy| policy.needs())
    }

    fn decide(observation: Observation) -> Result<Decision, String> {
        <P as Policy>::configure(&mut Parameters::new(&observation.settings)).decide(&observation)
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_policy {
    ($policy:ty) => {
        $crate::__export!(autoscaler, Policy, $policy);
    };
}
