//! Tests whether the new revision fails more requests than the old one does at the same time.
//!
//! If both are equally good, each failure is the new revision's with a probability equal to its share of the traffic.
//! That holds at any failure rate, and through an outage that hits both. The test multiplies up how much better the
//! failures fit a worse revision. By Ville's inequality, an equal revision reaches [`CONCLUSIVE`] at most once in that
//! many rollouts, however often the test is read.

use ebb_sdk::rollout::{Observation, Responses};
use serde::{Deserialize, Serialize};

use crate::tally::Tally;

/// How many times as often a worse revision might fail.
const RISKS: [f64; 4] = [1.5, 3.0, 10.0, 100.0];

const CONCLUSIVE: f64 = 500.0;
const SUSPICIOUS: f64 = 10.0;

/// Fewer failures are never a reason to roll back.
const MIN_FAILURES: u32 = 5;

/// A rate of failures counts as known once it is bounded by this many standard deviations.
const DEVIATIONS: f64 = 3.5;

/// A revision has proven itself once its rate is known to be less than this far above the old one's.
const PROVEN_MARGIN: f64 = 0.2;

#[derive(Default, Serialize, Deserialize)]
pub struct Errors {
    /// For each of [`RISKS`].
    evidence: [f64; RISKS.len()],
    /// In this step, of the old revision and of the new one.
    step: [Tally; 2],
    /// The new revision's requests in the earlier steps, and how many would have failed at the old one's rate in each.
    earlier: (f64, f64),
}

/// A client that gave up has had no answer either.
fn failures(responses: &Responses) -> Tally {
    Tally { bad: responses.failures.saturating_add(responses.abandoned), all: responses.requests }
}

fn totals(observation: &Observation) -> [Tally; 2] {
    [&observation.old, &observation.new].map(|side| failures(&side.total))
}

impl Errors {
    /// Each step brings its part of the starting evidence, so that a good start does not hide later failures.
    pub fn begin_step(&mut self, steps: usize) {
        self.evidence.iter_mut().for_each(|evidence| *evidence += 1.0 / (RISKS.len() * steps) as f64);
        (self.earlier, self.step) = (self.compared(), Default::default());
    }

    /// Like `earlier`, with this step.
    fn compared(&self) -> (f64, f64) {
        let ([old, new], (requests, expected)) = (self.step, self.earlier);
        (requests + f64::from(new.all), expected + f64::from(new.all) * old.rate())
    }

    /// Makes the totals comparable. The new revision has most of its requests in the late steps, so an outage there
    /// weighs more in its total than in the old revision's.
    pub fn without_shared_failures(&self, observation: &Observation) -> Observation {
        let ((requests, expected), mut adjusted) = (self.compared(), observation.clone());
        let mut excused = (expected - requests * failures(&observation.old.total).rate()) as u32;
        for count in [&mut adjusted.new.total.failures, &mut adjusted.new.total.abandoned] {
            (*count, excused) = (count.saturating_sub(excused), excused.saturating_sub(*count));
        }
        adjusted
    }

    pub fn add(&mut self, observation: &Observation) {
        let [old, new] = [&observation.old, &observation.new].map(|side| failures(&side.recent));
        self.step[0].add(old);
        self.step[1].add(new);
        // Affinity, or requests to a tag, may give the new revision more than its share.
        let [old_requests, new_requests] = self.step.map(|tally| f64::from(tally.all));
        let share =
            (f64::from(observation.new.percent) / 100.0).max(new_requests / (old_requests + new_requests).max(1.0));
        let (own, all) = (f64::from(new.bad), f64::from(old.bad) + f64::from(new.bad));
        for (evidence, risk) in self.evidence.iter_mut().zip(RISKS) {
            let gain = own * risk.ln() - all * (1.0 + (risk - 1.0) * share).ln();
            *evidence = (evidence.ln() + gain).exp().min(CONCLUSIVE * CONCLUSIVE);
        }
    }

    /// `margin` is the increase in the failure rate that matters.
    pub fn is_worse(&self, observation: &Observation, margin: f64) -> bool {
        self.exceeds(observation, margin, CONCLUSIVE, MIN_FAILURES)
    }

    pub fn is_suspicious(&self, observation: &Observation, margin: f64) -> bool {
        self.exceeds(observation, margin, SUSPICIOUS, 2)
    }

    /// Whether the old revision clearly fails far more requests than the new one.
    pub fn is_much_better(&self) -> bool {
        let [old, new] = self.step;
        new.all >= 10 && old.bound(-DEVIATIONS) > new.bound(DEVIATIONS) + PROVEN_MARGIN / 2.0
    }

    fn exceeds(&self, observation: &Observation, margin: f64, evidence: f64, failures: u32) -> bool {
        let matters = |[old, new]: [Tally; 2]| new.bad >= failures && new.rate() - old.rate() > margin;
        self.evidence.iter().sum::<f64>() >= evidence && (matters(self.step) || matters(totals(observation)))
    }
}

/// About 50 requests without a failure are enough.
pub fn is_proven(observation: &Observation) -> bool {
    let [old, new] = totals(observation);
    new.all > 0 && new.bound(DEVIATIONS) < old.bound(-1.0).min(1.0 - 2.0 * PROVEN_MARGIN) + PROVEN_MARGIN
}

/// Whether the new revision clearly fails more than the old one did, at whatever times. The old one's count no longer
/// grows, so it is read only once, and needs fewer deviations.
pub fn is_worse_in_total(observation: &Observation, margin: f64) -> bool {
    let [old, new] = totals(observation);
    new.bad >= MIN_FAILURES && new.bound(-DEVIATIONS) > old.bound(DEVIATIONS - 1.0) + margin
}
