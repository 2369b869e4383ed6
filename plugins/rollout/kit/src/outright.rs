//! Judges a new revision while the old one has no traffic to compare with, by a sequential probability ratio test.
//!
//! Requests that starved for want of a pod say nothing of either app, so they are left out.

use ebb_sdk::rollout::{Observation, Parameters, Responses};

use crate::parameters::fraction;

/// Clients of some healthy apps leave often, so this share of failed and abandoned requests counts as normal.
const TOLERATED_UNANSWERED: f64 = 0.6;

/// Added to the old revision's requests, so that one failure among a few does not excuse the new revision.
const ASSUMED_SUCCESSES: f64 = 15.0;

/// The test is between the normal rate and one this much higher.
const EXCESS_RATE: f64 = 0.2;

/// How many times likelier the higher rate must be.
const ODDS: f64 = 100.0;

pub struct OutrightTest {
    /// The failure rate that counts as normal, however well the old revision did.
    tolerated: f64,
}

impl OutrightTest {
    pub fn configure(parameters: &mut Parameters) -> Self {
        Self { tolerated: fraction(parameters, "tolerated-errors", 0.1) }
    }

    /// Why the new revision is clearly broken, if it is.
    pub fn fault(&self, observation: &Observation) -> Option<&'static str> {
        let failed = |responses: &Responses| responses.failures.saturating_sub(responses.starved);
        if exceeds(observation, self.tolerated, failed) {
            return Some("it fails too many requests");
        }
        exceeds(observation, self.tolerated.max(TOLERATED_UNANSWERED), unanswered)
            .then_some("it leaves most requests unanswered")
    }
}

/// The requests that got a response which is no failure.
pub fn successes(responses: &Responses) -> u32 {
    responses.requests.saturating_sub(responses.failures).saturating_sub(responses.abandoned)
}

fn unanswered(responses: &Responses) -> u32 {
    responses.failures.saturating_add(responses.abandoned).saturating_sub(responses.starved)
}

fn exceeds(Observation { old, new, .. }: &Observation, tolerated: f64, count: fn(&Responses) -> u32) -> bool {
    let [(old_bad, old_all), (bad, all)] =
        [&old.total, &new.total].map(|it| (f64::from(count(it)), f64::from(it.requests.saturating_sub(it.starved))));
    let halfway_to_all = |rate: f64| rate.midpoint(1.0);
    let before = (old_bad / (old_all + ASSUMED_SUCCESSES)).min(1.0);
    let normal = tolerated.max((1.5 * before).min(halfway_to_all(before))).max(f64::EPSILON);
    let high = (normal + EXCESS_RATE).min(halfway_to_all(normal));
    normal < 1.0
        && bad * (high / normal).ln() + (all - bad).max(0.0) * ((1.0 - high) / (1.0 - normal)).ln() >= ODDS.ln()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each revision has its requests, failures, abandoned and starved.
    fn is_broken(old: [u32; 4], new: [u32; 4]) -> bool {
        let mut seen = Observation::default();
        [seen.old.total, seen.new.total] = [old, new].map(|[requests, failures, abandoned, starved]| Responses {
            abandoned,
            starved,
            ..Responses::of(requests, failures, 1.0)
        });
        OutrightTest { tolerated: 0.1 }.fault(&seen).is_some()
    }

    #[test]
    fn timeouts_in_a_gap_neither_excuse_nor_blame_the_new_revision() {
        assert!(is_broken([43, 43, 0, 43], [20, 7, 0, 0]) == is_broken([0; 4], [20, 7, 0, 0]));
        assert!(is_broken([43, 43, 0, 43], [30, 30, 0, 0]));
        assert!(!is_broken([0; 4], [31, 30, 0, 30]));
    }

    #[test]
    fn revision_that_hangs_is_broken_but_not_one_whose_clients_often_leave() {
        assert!(is_broken([0; 4], [20, 0, 20, 0]));
        assert!(!is_broken([0; 4], [1000, 0, 400, 0]));
    }

    #[test]
    fn broken_old_revision_excuses_only_what_is_no_worse() {
        assert!(!is_broken([500, 300, 0, 0], [500, 300, 0, 0]));
        assert!(is_broken([500, 300, 0, 0], [500, 500, 0, 0]));
    }
}
