//! What the bundled strategies share.

use std::time::Duration;

use ebb_sdk::rollout::{Decision, Observation, Parameters};
use serde::{Serialize, de::DeserializeOwned};

/// The failure rate that [`fails_outright`] takes for normal, however well the old revision did.
const TOLERATED_RATE: f64 = 0.1;

/// Added to the old revision's requests, so that one failure among a few does not excuse the new revision.
const ASSUMED_SUCCESSES: f64 = 15.0;

/// It tests for a rate this much higher.
const EXCESS_RATE: f64 = 0.2;

/// How many times likelier the higher rate must be.
const ODDS: f64 = 100.0;

/// Calls `decide` with the state of the last call, and stores what it leaves there.
pub fn with_state<S: Default + Serialize + DeserializeOwned>(
    observation: &Observation,
    decide: impl FnOnce(&mut S) -> Decision,
) -> Result<Decision, String> {
    let mut state = postcard::from_bytes(&observation.state).unwrap_or_default();
    let decision = decide(&mut state);
    Ok(decision.with_state(postcard::to_allocvec(&state).map_err(|error| error.to_string())?))
}

/// Reads a duration of at least a second, as whole seconds.
pub fn seconds<'a>(parameters: &mut Parameters<'a>, name: &'a str, default: u32) -> u32 {
    let duration = parameters.duration(name);
    if duration.is_some_and(|duration| duration < Duration::from_secs(1)) {
        parameters.refuse(name, "must be at least 1s");
    }
    duration.map_or(default, |duration| duration.as_secs().try_into().unwrap_or(u32::MAX))
}

/// Whether the new revision clearly fails far more requests than the old one did. This sequential probability ratio
/// test is for when the old revision has no traffic to compare with.
pub fn fails_outright(Observation { old, new, .. }: &Observation) -> bool {
    let before = f64::from(old.total.failures) / (f64::from(old.total.requests) + ASSUMED_SUCCESSES);
    let normal = TOLERATED_RATE.max(1.5 * before);
    let (bad, failures) = (normal + EXCESS_RATE, f64::from(new.total.failures));
    let successes = f64::from(new.total.requests.saturating_sub(new.total.failures));
    bad < 1.0 && failures * (bad / normal).ln() + successes * ((1.0 - bad) / (1.0 - normal)).ln() >= ODDS.ln()
}
