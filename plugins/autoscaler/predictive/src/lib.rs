//! Learns how long a revision stays idle, and has a pod ready when the next request is likely.
//! `docs/policies.md` describes it for users.

mod gaps;
mod plan;
mod state;
#[cfg(test)]
mod tests;

use std::time::Duration;

use ebb_kpa_algorithm::{Count, Kpa, is_busy};
use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy, Wake};

use crate::{gaps::MIN_GAP_SECONDS, plan::Plan, state::State};

/// Assumed until a pod has been seen to start.
const STARTUP_MS: u32 = 1000;

/// Load after a longer gap begins a new burst.
const BURST_GAP_SECONDS: u64 = 120;

struct Predictive {
    /// The idle pod-seconds that avoiding one cold start is worth.
    cold_start_cost: f32,
    kpa: Kpa,
}

impl Policy for Predictive {
    fn configure(parameters: &mut Parameters) -> Self {
        let cost = parameters.duration("cold-start-cost").unwrap_or(Duration::from_secs(200));
        Self { cold_start_cost: cost.as_secs_f32(), kpa: Kpa::configure(parameters) }
    }

    fn needs(&self) -> Needs {
        self.kpa.needs()
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let (mut state, kpa_state) = State::decode(&observation.state);
        let is_quiet = learn(&mut state, observation);

        // Only the choice between one pod and none is made here, and only where both are possible.
        let is_choosing = observation.reachable && observation.bounds.min == 0;
        let mut count = self.kpa.count(observation, kpa_state, is_choosing.into());
        // Once the pods are gone, kpa takes the load that is still in its window for a new burst.
        if is_choosing && is_quiet && (count.pods <= 1 || observation.pods.desired == 0) {
            let (pods, reason, wake) = self.while_idle(&state, observation);
            count = Count { pods, reason, wake, ..count };
        }
        Ok(Count { state: state.encode(&count.state), ..count }.into())
    }
}

impl Predictive {
    fn while_idle(&self, state: &State, observation: &Observation) -> (u32, String, Wake) {
        let Some(busy_ms) = state.busy_second.map(|second| second * 1000) else {
            return (0, "no requests".into(), Wake::Idle);
        };
        let startup = observation.pods.startup_ms.unwrap_or(STARTUP_MS);
        let idle_ms = observation.now_ms - busy_ms;
        let wake = |after_ms| Wake::At(busy_ms + after_ms);
        match plan::at(&state.gaps.counts(state.burst_seconds()), self.cold_start_cost, idle_ms, startup.into()) {
            Plan::Warm { until_ms } => {
                (1, format!("a request is likely until {}s after the last", until_ms / 1000), wake(until_ms))
            }
            Plan::Cold { until_ms: Some(until_ms) } => {
                (0, format!("a request is unlikely until {}s after the last", until_ms / 1000), wake(until_ms))
            }
            Plan::Cold { until_ms: None } => (0, "no request is expected".into(), Wake::Idle),
        }
    }
}

/// Notes the latest load, and the gap that it ended. Returns whether the revision is known to be without load now.
///
/// The host calls whenever load follows a second with none, so there is at most one new gap.
fn learn(state: &mut State, observation: &Observation) -> bool {
    let now = observation.now_ms / 1000;
    let has_requests = observation.in_flight > 0 || observation.queued > 0;
    let backwards = || observation.history.iter().rev();
    let silent = if has_requests { 0 } else { backwards().take_while(|sample| !is_busy(sample)).count() };
    let busy = backwards().skip(silent).take_while(|sample| is_busy(sample)).count();

    let last = state.busy_second.map(|second| second.min(now));
    state.busy_second = if has_requests || busy > 0 {
        let end = now.saturating_sub(silent as u64);
        let start = end.saturating_sub(busy as u64);
        if let Some(last) = last {
            state.gaps.record(start.saturating_sub(last), state.burst_seconds(), now);
        }
        if last.is_none_or(|last| start > last + BURST_GAP_SECONDS) {
            state.burst_second = start;
        }
        // The host's seconds are not the clock's, so the same sample may seem a second later in the next call.
        last.filter(|last| end <= last + 1).or(Some(end))
    } else {
        // A first pod counts as used, or it would go before the first request.
        last.or((observation.pods.desired > 0).then_some(now))
    };
    // A host that has just started has not yet seen whether there is load.
    let is_known = observation.history.len() as u64 >= MIN_GAP_SECONDS || observation.pods.desired == 0;
    is_known && !has_requests && (silent > 0 || busy == 0)
}

autoscaler::export!(Predictive);
