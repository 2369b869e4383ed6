//! Moves traffic in steps, compares the new revision with the old one, and rolls back if the new one is worse.

mod errors;
mod latency;
mod tally;
#[cfg(test)]
mod tests;

use ebb_rollout_kit::{OutrightTest, fraction, seconds, with_state};
use ebb_sdk::rollout::{self, Decision, Observation, Parameters, Phase, Strategy};
use serde::{Deserialize, Serialize};

use self::{errors::Errors, latency::Latency};

/// A step in doubt lasts at most this many times as long. A larger share then brings the answer sooner.
const MAX_STEP_LENGTHS: u32 = 4;

const FAILS_MORE: &str = "it fails more requests than the old revision";

struct Canary {
    steps: Vec<u8>,
    step_seconds: u32,
    /// As a fraction of the requests.
    max_error_increase: f64,
    max_slowdown: f64,
    watch_seconds: u32,
    outright: OutrightTest,
}

#[derive(Default, Serialize, Deserialize)]
struct State {
    /// The share of the present step.
    percent: u8,
    /// For how long that step has been measured.
    seconds: u32,
    errors: Errors,
    latency: Latency,
}

impl Strategy for Canary {
    fn configure(parameters: &mut Parameters) -> Self {
        Self {
            steps: parameters.parse("steps", steps).unwrap_or_else(|| vec![1, 5, 20, 50]),
            step_seconds: seconds(parameters, "step-time", 30),
            max_error_increase: fraction(parameters, "max-error-increase", 0.01),
            max_slowdown: parameters.number("max-slowdown", 1.0..).unwrap_or(1.5),
            watch_seconds: seconds(parameters, "watch-time", 7 * 24 * 3600),
            outright: OutrightTest::configure(parameters),
        }
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let Observation { old, new, .. } = observation;
        with_state(observation, |state: &mut State| match new.percent {
            0 if new.phase != Phase::Ready => Decision::hold("waiting for the new revision to be ready"),
            _ if old.phase == Phase::Failed && new.phase == Phase::Ready => self.watch(observation, state),
            _ if old.phase == Phase::Failed => Decision::hold("both revisions have failed"),
            _ if new.phase == Phase::Failed => Decision::roll_back(format!("it has failed: {}", new.message)),
            0 => self.step(0),
            100 => self.watch(observation, state),
            _ => self.compare(observation, state),
        })
    }
}

impl Canary {
    fn step(&self, index: usize) -> Decision {
        Decision::go_on(self.steps[index], format!("step {} of {}", index + 1, self.steps.len()))
    }

    fn compare(&self, observation: &Observation, state: &mut State) -> Decision {
        let Observation { old, new, .. } = observation;
        if state.percent != new.percent {
            (state.percent, state.seconds) = (new.percent, 0);
            state.errors.begin_step(self.steps.len());
        }
        state.seconds = state.seconds.saturating_add(new.recent.seconds);
        state.errors.add(observation);
        state.latency.add(observation, self.max_slowdown, self.step_seconds);

        let may_wait = state.seconds < self.step_seconds.saturating_mul(MAX_STEP_LENGTHS);
        let is_idle = [old, new].iter().all(|side| [side.total.requests, side.in_flight, side.queued] == [0; 3]);
        let next = self.steps.partition_point(|step| *step <= new.percent);
        if state.errors.is_worse(observation, self.max_error_increase) {
            Decision::roll_back(FAILS_MORE)
        } else if state.latency.slow_periods >= 2 {
            Decision::roll_back("it is slower than the old revision, or leaves requests unanswered")
        } else if state.errors.is_much_better() {
            Decision::watch("the old revision fails far more requests")
        } else if state.seconds < self.step_seconds {
            Decision::hold(format!("step {} of {}", next.max(1), self.steps.len()))
        } else if may_wait && state.errors.is_suspicious(observation, self.max_error_increase) {
            Decision::hold("it may fail more requests than the old revision, so this step lasts longer")
        } else if may_wait && state.latency.slow_periods > 0 {
            Decision::hold("it may be slower than the old revision, so this step lasts longer")
        } else if next < self.steps.len() && !is_idle {
            self.step(next)
        } else {
            self.watch(observation, state)
        }
    }

    /// The end of a rollout, which for a Service with little traffic lasts until enough requests have come.
    fn watch(&self, observation: &Observation, state: &State) -> Decision {
        let observation = &state.errors.without_shared_failures(observation);
        let watched_ms = observation.now_ms.saturating_sub(observation.moved_ms);
        let fault = errors::is_worse_in_total(observation, self.max_error_increase).then_some(FAILS_MORE);
        if let Some(fault) =
            fault.or(self.outright.fault(observation)).filter(|_| observation.old.phase != Phase::Failed)
        {
            Decision::roll_back(fault)
        } else if errors::is_proven(observation) {
            Decision::finish("it has passed its checks")
        } else if observation.new.percent == 100 && watched_ms / 1000 >= self.watch_seconds.into() {
            Decision::finish("too few requests came to judge it")
        } else {
            Decision::watch("too few requests have come to judge it, so it can still be rolled back")
        }
    }
}

fn steps(text: &str) -> Result<Vec<u8>, &'static str> {
    let steps = text.split(',').map(|step| step.trim().trim_end_matches('%').parse().ok());
    let mut steps: Vec<u8> = steps.collect::<Option<_>>().unwrap_or_default();
    // Every rollout ends there.
    steps.pop_if(|last| *last == 100);
    let is_valid = steps.is_sorted_by(|one, next| one < next) && steps.iter().all(|step| (1..100).contains(step));
    Some(steps)
        .filter(|steps| is_valid && !steps.is_empty())
        .ok_or("must be rising percents from 1 to 99, such as 5, 25, 50")
}

rollout::export!(Canary);
