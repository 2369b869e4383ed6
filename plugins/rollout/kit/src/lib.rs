//! What the bundled strategies share.

mod outright;
mod parameters;

use ebb_sdk::rollout::{Decision, Observation};
use serde::{Serialize, de::DeserializeOwned};

pub use self::{
    outright::{OutrightTest, successes},
    parameters::{fraction, seconds},
};

/// Calls `decide` with the state of the last call, and stores what it leaves there.
pub fn with_state<S: Default + Serialize + DeserializeOwned>(
    observation: &Observation,
    decide: impl FnOnce(&mut S) -> Decision,
) -> Result<Decision, String> {
    let mut state = postcard::from_bytes(&observation.state).unwrap_or_default();
    let decision = decide(&mut state);
    Ok(decision.with_state(postcard::to_allocvec(&state).map_err(|error| error.to_string())?))
}
