//! Rollout strategies: how traffic moves from an old revision to a new one, and whether it moves back.
//!
//! ```
//! use ebb_sdk::rollout::{self, Decision, Observation, Parameters, Strategy};
//!
//! struct Trial {
//!     requests: u32,
//! }
//!
//! impl Strategy for Trial {
//!     fn configure(parameters: &mut Parameters) -> Self {
//!         Self { requests: parameters.number("requests", 1..).unwrap_or(100) }
//!     }
//!
//!     fn decide(&self, observation: &Observation) -> Result<Decision, String> {
//!         Ok(match &observation.new.total {
//!             total if total.failures > 0 => Decision::roll_back("a request failed"),
//!             total if total.requests >= self.requests => Decision::finish("no request failed"),
//!             _ => Decision::go_on(10, "on trial"),
//!         })
//!     }
//! }
//!
//! rollout::export!(Trial);
//! ```

mod shortcuts;

/// Makes a [`Strategy`] the plugin that this crate builds.
#[doc(inline)]
pub use crate::__export_strategy as export;
use crate::{Fault, bindings::rollout::exports::ebb::plugin::strategy::Guest};
pub use crate::{
    autoscaler::{Bucket, Distribution},
    bindings::rollout::exports::ebb::plugin::strategy::{
        Action, Decision, Observation, Phase, PodLimit, Pods, Responses, Settings, Shares, Side,
    },
};

/// A strategy's parameters: the annotations `rollout.ebb.dev/NAME`, or else the keys of its `Plugin`'s configuration.
pub type Parameters<'a> = crate::parameters::Parameters<'a, Settings>;

/// Decides how traffic moves from an old revision to a new one, and whether it moves back.
///
/// A value of this type lasts for one call. What must outlast it goes in [`Decision::state`].
pub trait Strategy: Sized {
    /// Reads the parameters. A value that is wrong, or a name that this does not read, is refused at apply.
    fn configure(parameters: &mut Parameters) -> Self;

    /// Decides, or says why it cannot. The traffic then stays where it is.
    fn decide(&self, observation: &Observation) -> Result<Decision, String>;
}

/// Configures a strategy as the host does at apply. For unit tests.
pub fn configure<S: Strategy>(settings: &Settings) -> Result<S, Vec<Fault>> {
    let mut parameters = Parameters::new(settings);
    let strategy = S::configure(&mut parameters);
    let faults = parameters.into_faults();
    if faults.is_empty() { Ok(strategy) } else { Err(faults) }
}

impl<S: Strategy> Guest for S {
    fn configure(settings: Settings) -> Vec<Fault> {
        configure::<S>(&settings).err().unwrap_or_default()
    }

    fn decide(observation: Observation) -> Result<Decision, String> {
        // Admission cannot check the settings of a plugin that has not loaded yet.
        match configure::<S>(&observation.settings) {
            Ok(strategy) => strategy.decide(&observation),
            Err(faults) => Err(format!("{} {}", faults[0].key, faults[0].message)),
        }
    }
}

#[doc(hidden)]
#[macro_export]
macro_rules! __export_strategy {
    ($strategy:ty) => {
        $crate::__export!(rollout, Strategy, $strategy);
    };
}
