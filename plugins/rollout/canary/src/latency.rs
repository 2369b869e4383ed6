//! Tests whether the new revision is slower than the old one, period by period.
//!
//! A request is slow if it takes much longer than the old revision's 95th percentile. One slow period may be a cold
//! cache or a compiler that is warming up, so it takes two in a row.

use ebb_sdk::rollout::{Observation, Responses, Side};
use serde::{Deserialize, Serialize};

use crate::tally::Tally;

const PERCENTILE: f64 = 95.0;

/// A smaller increase is never a reason to roll back.
const MIN_INCREASE_MS: f64 = 25.0;

/// The old revision's percentile needs this many requests.
const MIN_BASELINE: u64 = 20;

/// A period lasts until the new revision has had this many requests.
const MIN_REQUESTS: u32 = 10;

/// Requests that hang never end, so they show only by piling up: this many, and this many times the old revision's.
const PILE_UP: u32 = 5;

#[derive(Default, Serialize, Deserialize)]
pub struct Latency {
    seconds: u32,
    /// In this period, of the old revision and of the new one.
    slow: [Tally; 2],
    /// How many of the last periods were slow.
    pub slow_periods: u32,
}

impl Latency {
    /// `slowdown` is how many times the old revision's percentile a request may take.
    pub fn add(&mut self, Observation { old, new, .. }: &Observation, slowdown: f64, period_seconds: u32) {
        self.seconds = self.seconds.saturating_add(new.recent.seconds);
        let baseline = Some(&old.total.latency).filter(|latency| latency.count() >= MIN_BASELINE);
        if let Some(usual) = baseline.and_then(|latency| latency.percentile_ms(PERCENTILE)) {
            let limit = (usual * slowdown).max(usual + MIN_INCREASE_MS);
            self.slow[0].add(slower_than(limit, &old.recent));
            self.slow[1].add(slower_than(limit, &new.recent));
        }
        let ([before, after], is_hanging) = (self.slow, piles_up(old, new));
        if self.seconds >= period_seconds && (after.all >= MIN_REQUESTS || is_hanging) {
            let is_slow = is_hanging || after.bound(-2.5) > before.bound(1.5).max(1.0 - PERCENTILE / 100.0);
            *self = Self { slow_periods: if is_slow { self.slow_periods + 1 } else { 0 }, ..Self::default() };
        }
    }
}

fn slower_than(limit_ms: f64, responses: &Responses) -> Tally {
    let slow = responses.latency.buckets.iter().filter(|bucket| f64::from(bucket.ms) > limit_ms);
    Tally { bad: slow.map(|bucket| bucket.count).sum(), all: responses.latency.count() as u32 }
}

fn piles_up(old: &Side, new: &Side) -> bool {
    let [before, after] = [old, new].map(|side| u64::from(side.in_flight) + u64::from(side.queued));
    let pile = u64::from(PILE_UP);
    after >= pile && after * u64::from(old.percent) > pile * (before + 1) * u64::from(new.percent)
}
