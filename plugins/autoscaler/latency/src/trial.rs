//! Finds out whether pods help an app that is slow or fails, by adding some and comparing.
//!
//! An app that is short of processor time gets faster. One that waits for a database does not, and its pods go again.

use ebb_sdk::autoscaler::Observation;
use serde::{Deserialize, Serialize};

use crate::health::Health;

/// With fewer requests in a pod than this, on average, they hardly ever meet.
const MIN_POD_LOAD: f64 = 0.25;

/// A measurement ends early once it has this many responses.
pub const ENOUGH_RESPONSES: f64 = 100.0;
const MAX_MEASURING_SECONDS: f64 = 60.0;

/// The wait after a trial that did not help. It doubles with each, up to six times, or twice while requests pile up.
const BACKOFF_MS: u64 = 30_000;

#[derive(Default, Deserialize, Serialize)]
pub struct Trials {
    pub running: Option<Trial>,
    /// The latest trial, if it did not help and the app has not recovered since.
    pub failure: Option<Failure>,
    /// Since when the app has been slow or failing.
    poor_since_ms: Option<u64>,
    /// The most requests a second that a pod should get.
    pub rate_limit: Option<f64>,
    /// A pod's rate in the latest trial that helped. Only another trial shows whether a lower one helps too.
    pub proven_rate: Option<f64>,
    /// A trial has shown a large gain. A smaller one may come from chance or from uneven traffic, so its limit goes if
    /// the app turns out to be slow anyway.
    is_certain: bool,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Trial {
    pub from: u32,
    pub pods: u32,
    pub before: Health,
    started_ms: u64,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Failure {
    /// The count that did no better, or `None` if the pods never came.
    pub pods: Option<u32>,
    /// More pods did not even shorten the queue, so something that they share is the limit.
    pub is_saturated: bool,
    ended_ms: u64,
    in_a_row: u32,
}

/// What a call knows about the pods' age. Times are in seconds.
pub struct Timing {
    pub startup: f64,
    /// Since the number of ready pods last rose.
    pub settled: f64,
    /// The shortest time that a measurement covers.
    pub window: f64,
}

impl Trials {
    /// Starts a trial if one is due. `is_too_slow` is the verdict of a longer time than `health` covers.
    pub fn consider(
        &mut self,
        observation: &Observation,
        timing: &Timing,
        health: &Health,
        is_too_slow: bool,
        target: f64,
    ) {
        let Observation { now_ms, pods, bounds, reachable, .. } = *observation;
        self.poor_since_ms = health.is_poor().then(|| self.poor_since_ms.unwrap_or(now_ms));
        // The measurement must not reach back to before the trouble, or to before the present pods.
        let poor_for = self.poor_since_ms.map_or(0.0, |since_ms| now_ms.saturating_sub(since_ms) as f64 / 1000.0);
        let usable = if is_too_slow || health.is_stalled { timing.settled } else { timing.settled.min(poor_for + 1.0) };
        let is_due = self.failure.is_none_or(|failure| {
            now_ms
                >= failure.ended_ms
                    + (BACKOFF_MS << failure.in_a_row.saturating_sub(1).min(if health.is_behind { 2 } else { 6 }))
        });
        let has_room = pods.ready > 0 && bounds.max.is_none_or(|max| pods.ready < max);
        if self.running.is_some() || !reachable || !is_due || !has_room || usable < timing.window {
            return;
        }
        let seconds = (ENOUGH_RESPONSES / health.throughput).min(MAX_MEASURING_SECONDS).min(usable);
        let seconds = if health.is_behind { timing.window } else { seconds.max(timing.window) };
        let before = Health::of(observation, &observation.responses(seconds as u32), target, true);
        // A pod that was overloaded still finishes requests from before the present pods.
        let is_recovering = before.is_catching_up || (before.median <= target && before.p95 > timing.settled);
        if (before.is_poor() || before.p95 > target) && !is_recovering {
            self.start(observation, before, target);
        }
    }

    fn start(&mut self, observation: &Observation, before: Health, target: f64) {
        let from = observation.pods.ready;
        if before.load < MIN_POD_LOAD * f64::from(from) {
            self.poor_since_ms = None;
            return;
        }
        // An app that is far behind gets a larger step, unless pods have failed to help it before.
        let shortfall = before.arrival_rate / before.throughput.max(1e-9);
        let factor =
            if self.failure.is_some() { 2.0 } else { (before.p95 / target).min(3.0).max(shortfall).clamp(2.0, 4.0) };
        let pods = ((f64::from(from) * factor) as u32).min(observation.bounds.max.unwrap_or(u32::MAX));
        self.running = Some(Trial { from, pods, before, started_ms: observation.now_ms });
    }

    /// Ends the trial once its pods have been measured. Returns for how many seconds, if the app's present times are
    /// to be taken as its usual ones.
    pub fn conclude(&mut self, observation: &Observation, timing: &Timing, target: f64) -> Option<u32> {
        let trial = self.running?;
        let (before, ready) = (&trial.before, observation.pods.ready);
        let age = observation.now_ms.saturating_sub(trial.started_ms) as f64 / 1000.0;
        let is_overdue = age > 3.0 * timing.startup + MAX_MEASURING_SECONDS;
        // A quota may allow only some of the pods, and a shadow gets none.
        if ready < trial.pods && !(is_overdue && ready > trial.from) {
            if is_overdue {
                self.fail(None, false, observation.now_ms);
            }
            return None;
        }
        // The first responses after a change are to requests from before it.
        let seconds = (timing.settled.min(age) - before.median.clamp(1.0, MAX_MEASURING_SECONDS)).floor();
        if seconds < timing.window.max(before.median.min(MAX_MEASURING_SECONDS)) {
            return None;
        }
        let after = Health::of(observation, &observation.responses(seconds as u32), target, true);
        if after.responses < before.responses.min(ENOUGH_RESPONSES) / 2.0 && seconds < MAX_MEASURING_SECONDS {
            return None;
        }
        // Times that grew with the pods come from something that they share, and would call for ever more pods.
        let is_slower = after.is_slower_than(before);
        let has_slots = observation.settings.container_concurrency > 0;
        // Of many trials, one would succeed by chance.
        let is_better = after.is_better_than(before, if self.failure.is_some() { 3.5 } else { 2.0 });
        let serves_more = after.serves_more_than(before, has_slots) && !is_slower;
        let is_saturated = !is_better && !serves_more && (is_slower || after.is_behind);
        if is_better || (serves_more && !has_slots) {
            let (proven, limit) = trial.rates(&after, ready, target);
            (self.proven_rate, self.rate_limit) = (Some(proven), Some(limit));
            self.is_certain |= before.is_failing || after.is_far_faster_than(before);
        }
        if is_better || serves_more {
            (self.running, self.failure) = (None, None);
        } else if after.arrival_rate / f64::from(ready) > before.arrival_rate / f64::from(trial.from) {
            // The traffic grew more than the pods did, so the trial shows nothing.
            self.running = None;
            return None;
        } else {
            self.fail(Some(ready), is_saturated, observation.now_ms);
            if after.is_slow && !self.is_certain && self.proven_rate.take().is_some() {
                self.rate_limit = None;
            }
        }
        (!is_saturated && !after.is_failing && !after.is_stalled).then_some(seconds as u32)
    }

    fn fail(&mut self, pods: Option<u32>, is_saturated: bool, now_ms: u64) {
        let in_a_row = self.failure.map_or(0, |failure| failure.in_a_row).saturating_add(1);
        (self.running, self.failure) = (None, Some(Failure { pods, is_saturated, ended_ms: now_ms, in_a_row }));
    }
}

impl Trial {
    /// A pod's rate in the trial, and the rate at which the app takes most of the target. The second lies on a straight
    /// line between the measurements. Real times curve upwards, so that errs towards more pods.
    fn rates(&self, after: &Health, pods: u32, target: f64) -> (f64, f64) {
        let before = &self.before;
        let high = before.arrival_rate.max(before.throughput) / f64::from(self.from);
        let low = (after.arrival_rate / f64::from(pods)).clamp(high * f64::from(self.from) / f64::from(pods), high);
        let is_comparable = before.is_slow && !before.is_behind && !before.is_failing && before.p95 > after.p95;
        let share = if is_comparable { (0.8 * target - after.p95) / (before.p95 - after.p95) } else { 0.0 };
        (low.max(1e-4), (low + (high - low) * share.clamp(0.0, 1.0)).max(1e-4))
    }
}
