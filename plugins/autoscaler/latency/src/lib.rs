//! Holds a latency target with the fewest pods. `docs/policies.md` describes it for users.
//!
//! The count is the highest of three. `demand` follows the rate of requests, `surge` answers a queue, and `reserve`
//! is for bursts that come faster than a pod starts. All three ask `capacity` what a pod can do, given the times in
//! `app`, and `budget` corrects them by the share of requests that were late. When the app itself is slow, `trial`
//! finds out whether pods help. `idle` decides about the last pod.

mod app;
mod budget;
mod capacity;
mod config;
mod decision;
mod demand;
mod health;
mod idle;
mod reason;
mod reserve;
mod state;
mod surge;
#[cfg(test)]
mod tests;
mod trial;

use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy};

use crate::config::Config;

struct Latency(Config);

impl Policy for Latency {
    fn configure(parameters: &mut Parameters) -> Self {
        Self(Config::read(parameters))
    }

    fn needs(&self) -> Needs {
        Needs::history(self.0.lookback_seconds)
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        decision::decide(&self.0, observation)
    }
}

autoscaler::export!(Latency);
