//! Outlier detection for one instance. One that fails or stalls is ejected: it gets only trial requests, until one
//! succeeds.

use std::time::Duration;

use ebb_net::Backoff;
use tokio::time::Instant;

/// The weight of one request in the failure rate. Six failures in a row reach [`MIN_EXCESS_RATE`].
const SAMPLE_WEIGHT: f32 = 0.05;

/// An instance is failing once its failure rate is this far above a multiple of the baseline.
const MIN_EXCESS_RATE: f32 = 0.25;
const BASELINE_FACTOR: f32 = 3.0;

/// Between the trial requests that an ejected instance gets.
const TRIAL_BACKOFF: Backoff = Backoff::new(Duration::from_secs(5), Duration::from_secs(30));

#[derive(Clone, Copy, PartialEq)]
pub enum RequestOutcome {
    Success,
    Failure,
    /// The client left, or the time ran out.
    Unanswered,
}

#[derive(Default)]
pub struct Health {
    pub failure_rate: f32,
    is_failing: bool,
    /// The requests that wait for the head of a response.
    waiting: u32,
    /// For how long requests have waited since the instance last answered one, up to `changed`.
    unanswered_for: Duration,
    changed: Option<Instant>,
    /// The trial requests since the instance was last healthy.
    trials: u32,
    has_open_trial: bool,
}

impl Health {
    /// `stall_timeout` is how long an instance may answer nothing before it counts as stalled.
    pub fn is_ejected(&self, now: Instant, stall_timeout: Duration) -> bool {
        self.is_suspect(now, stall_timeout) && (self.has_open_trial || self.since_change(now) < self.trial_delay())
    }

    /// Returns whether the request is a trial.
    pub fn begin(&mut self, now: Instant, stall_timeout: Duration) -> bool {
        let is_trial = self.is_suspect(now, stall_timeout) && !self.has_open_trial;
        self.advance(now);
        self.waiting += 1;
        self.trials += u32::from(is_trial);
        self.has_open_trial |= is_trial;
        is_trial
    }

    pub fn end(&mut self, now: Instant, outcome: RequestOutcome, is_trial: bool) {
        self.advance(now);
        self.waiting -= 1;
        self.has_open_trial &= !is_trial;
        if outcome == RequestOutcome::Unanswered {
            return;
        }
        self.unanswered_for = Duration::ZERO;
        self.failure_rate += SAMPLE_WEIGHT * (f32::from(outcome == RequestOutcome::Failure) - self.failure_rate);
        self.is_failing &= !(is_trial && outcome == RequestOutcome::Success);
        if !self.is_failing && self.failure_rate < MIN_EXCESS_RATE / 2.0 {
            self.trials = 0;
        }
    }

    /// Turns a response that [`Self::end`] took for a success into a failure.
    pub fn record_late_failure(&mut self) {
        self.failure_rate = (self.failure_rate + SAMPLE_WEIGHT).min(1.0);
    }

    /// Whether a failure of this instance could change which instances are failing.
    pub fn fails_often(&self) -> bool {
        self.failure_rate > MIN_EXCESS_RATE / 2.0
    }

    /// `baseline` is the failure rate of the better instances. An instance can become failing only just after a
    /// failure.
    pub fn compare(&mut self, baseline: f32, has_just_failed: bool) {
        self.is_failing =
            (self.is_failing || has_just_failed) && self.failure_rate > MIN_EXCESS_RATE + BASELINE_FACTOR * baseline;
    }

    fn trial_delay(&self) -> Duration {
        match self.trials {
            _ if self.is_failing => TRIAL_BACKOFF.delay(self.trials),
            // The instance may only be busy with one slow request.
            0 => Duration::ZERO,
            // Trying a stalled instance costs a request its whole timeout.
            _ => 2 * TRIAL_BACKOFF.delay(self.trials),
        }
    }

    /// Whether the instance is failing or stalled.
    fn is_suspect(&self, now: Instant, stall_timeout: Duration) -> bool {
        self.is_failing || self.unanswered_at(now) > stall_timeout
    }

    fn since_change(&self, now: Instant) -> Duration {
        self.changed.map_or(Duration::ZERO, |changed| now - changed)
    }

    fn unanswered_at(&self, now: Instant) -> Duration {
        self.unanswered_for + if self.waiting > 0 { self.since_change(now) } else { Duration::ZERO }
    }

    fn advance(&mut self, now: Instant) {
        (self.unanswered_for, self.changed) = (self.unanswered_at(now), Some(now));
    }
}
