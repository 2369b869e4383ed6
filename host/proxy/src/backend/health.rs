//! What a proxy has seen of one pod's answers, and whether the pod should be avoided for a while.

use std::time::Duration;

use tokio::time::Instant;

/// The weight of one request in the failure rate. Six failures in a row reach [`MIN_EXCESS`].
const WEIGHT: f32 = 0.05;

/// A pod is failing once its rate is this far above a multiple of its siblings'.
const MIN_EXCESS: f32 = 0.25;
const MULTIPLE: f32 = 3.0;

/// Between the requests that try a failing pod again. It doubles with each try.
const FIRST_BACKOFF: Duration = Duration::from_secs(5);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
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
    /// For how long requests have waited since the pod last answered one, up to `changed`.
    silence: Duration,
    changed: Option<Instant>,
    /// The requests that it has been given as a suspect, since it was last well.
    trials: u32,
    has_open_trial: bool,
}

impl Health {
    /// `max_silence` is how long a pod may answer nothing before it counts as stalled.
    pub fn is_avoided(&self, now: Instant, max_silence: Duration) -> bool {
        let backoff = LONGEST_BACKOFF.min(FIRST_BACKOFF * 2_u32.pow(self.trials.min(8)));
        let backoff = match self.trials {
            _ if self.is_failing => backoff,
            // It may only be busy with one slow request.
            0 => Duration::ZERO,
            // Trying a stalled pod costs a request its whole timeout.
            _ => 2 * backoff,
        };
        self.is_suspect(now, max_silence) && (self.has_open_trial || self.since_change(now) < backoff)
    }

    /// Returns whether the request is a trial.
    pub fn begin(&mut self, now: Instant, max_silence: Duration) -> bool {
        let is_trial = self.is_suspect(now, max_silence) && !self.has_open_trial;
        self.advance(now);
        self.waiting += 1;
        self.trials += u32::from(is_trial);
        self.has_open_trial |= is_trial;
        is_trial
    }

    pub fn end(&mut self, now: Instant, outcome: Outcome, is_trial: bool) {
        self.advance(now);
        self.waiting -= 1;
        self.has_open_trial &= !is_trial;
        if outcome == Outcome::Unanswered {
            return;
        }
        self.silence = Duration::ZERO;
        self.failure_rate += WEIGHT * (f32::from(outcome == Outcome::Failure) - self.failure_rate);
        self.is_failing &= !(is_trial && outcome == Outcome::Success);
        if !self.is_failing && self.failure_rate < MIN_EXCESS / 2.0 {
            self.trials = 0;
        }
    }

    /// Turns a response that [`Self::end`] took for a success into a failure.
    pub fn fail_late(&mut self) {
        self.failure_rate = (self.failure_rate + WEIGHT).min(1.0);
    }

    /// Whether a failure of this pod could change which pods are failing.
    pub fn fails_often(&self) -> bool {
        self.failure_rate > MIN_EXCESS / 2.0
    }

    /// `usual` is the failure rate of the better pods. Only a pod that has just failed can start to count as failing.
    pub fn compare(&mut self, usual: f32, has_just_failed: bool) {
        self.is_failing = (self.is_failing || has_just_failed) && self.failure_rate > MIN_EXCESS + MULTIPLE * usual;
    }

    fn is_suspect(&self, now: Instant, max_silence: Duration) -> bool {
        self.is_failing || self.silence_at(now) > max_silence
    }

    fn since_change(&self, now: Instant) -> Duration {
        self.changed.map_or(Duration::ZERO, |changed| now - changed)
    }

    fn silence_at(&self, now: Instant) -> Duration {
        self.silence + if self.waiting > 0 { self.since_change(now) } else { Duration::ZERO }
    }

    fn advance(&mut self, now: Instant) {
        (self.silence, self.changed) = (self.silence_at(now), Some(now));
    }
}
