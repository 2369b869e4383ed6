//! Pods to keep for bursts that come faster than a pod starts.
//!
//! The history is replayed through a queue, with the policy's own rules for demand and surges. The reserve is the
//! fewest pods with which few enough requests would have been late. Smooth traffic needs none.

use ebb_sdk::autoscaler::Sample;
use serde::{Deserialize, Serialize};

use crate::{
    capacity::Capacity,
    demand::{self, Demand},
    surge::{Backlog, Surge},
};

/// The shortest silence through which the reserve is kept.
const MIN_HOLD_SECONDS: u32 = 300;

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Reserve {
    pub pods: u32,
    /// After a silence of this length the bursts seem to be over, and at most one pod is kept.
    pub hold_seconds: u32,
}

impl Reserve {
    /// While the target `is_missed`, one burst is taken to be the first of several. Otherwise it takes a second one.
    pub fn choose(history: &[Sample], capacity: &Capacity, startup: f64, is_missed: bool, now_ms: u64) -> Self {
        if startup <= capacity.slack / 2.0 {
            return Self::default();
        }
        let hold_seconds = (2 * longest_pause(history)).max(MIN_HOLD_SECONDS);
        let mut replay = Replay::new(history, capacity, startup, hold_seconds, now_ms);
        if is_missed {
            let first = history.iter().position(demand::is_busy).unwrap_or(0);
            replay.seconds.iter_mut().take(first + 1).for_each(|second| second.has_reserve = true);
        }
        let peak = history.iter().map(|sample| sample.requests).fold(0.0, f32::max);
        let (mut fewest, mut enough) = (0, capacity.pods_for(peak.into()));
        // No reserve helps with the first burst after a long silence.
        let allowed = replay.late_with(enough) + capacity.risk * demand::arrivals(history);
        while fewest < enough {
            // Most traffic needs no reserve, so that is tried first.
            let pods = if fewest == 0 { 0 } else { fewest.midpoint(enough) };
            if replay.late_with(pods) <= allowed { enough = pods } else { fewest = pods + 1 }
        }
        Self { pods: enough, hold_seconds }
    }
}

/// The longest silence that had requests before and after it.
fn longest_pause(history: &[Sample]) -> u32 {
    let mut pauses = history.split(demand::is_busy).skip(1).map(<[Sample]>::len).peekable();
    let mut longest = 0;
    while let (Some(pause), Some(_)) = (pauses.next(), pauses.peek()) {
        longest = longest.max(pause);
    }
    longest as u32
}

struct Replay<'a> {
    capacity: &'a Capacity,
    startup: f64,
    seconds: Vec<Second>,
}

struct Second {
    arrivals: f64,
    /// The count for the demand at the end of this second.
    pods: u32,
    has_reserve: bool,
}

impl<'a> Replay<'a> {
    fn new(history: &[Sample], capacity: &'a Capacity, startup: f64, hold_seconds: u32, now_ms: u64) -> Self {
        let first_second = (now_ms / 1000).saturating_sub(history.len() as u64);
        let mut demand = Demand::new(capacity.app_time, startup, first_second);
        let (mut silence, mut latest) = (0, (0.0, 0));
        let seconds = history.iter().map(|sample| {
            let (has_reserve, rate) = (silence < hold_seconds, demand.step(sample));
            silence = if demand::is_busy(sample) { 0 } else { silence + 1 };
            if rate != latest.0 {
                latest = (rate, capacity.pods_for(rate));
            }
            let pods = if u64::from(silence) < crate::idle::linger_seconds(startup) { latest.1 } else { 0 };
            Second { arrivals: sample.requests.max(0.0).into(), pods, has_reserve }
        });
        Self { capacity, startup, seconds: seconds.collect() }
    }

    /// The number of requests that would have waited too long.
    fn late_with(&self, reserve: u32) -> f64 {
        let Self { capacity, startup, .. } = *self;
        let delay = (startup.round() as usize).max(1);
        let mut counts: Vec<u32> = Vec::with_capacity(self.seconds.len());
        let (mut load, mut waiting, mut late, mut surge) = (0.0, 0.0, 0.0, Surge::default());
        for (index, second) in self.seconds.iter().enumerate() {
            let kept = if second.has_reserve { reserve } else { reserve.min(1) };
            // What happened before the history is unknown, so its first seconds are taken to have had their pods.
            let (ready, ordered) = match index.checked_sub(delay) {
                Some(earlier) => (counts[earlier].min(counts[index - 1]), counts[index - 1]),
                None => (capacity.pods_for(second.arrivals).max(kept), second.pods),
            };
            let served = f64::from(ready) * capacity.pod_rate;
            let unfinished = load * (1.0 - 1.0 / capacity.app_time).max(0.0);
            load = (load + second.arrivals - served).max(unfinished + second.arrivals * capacity.app_time.min(1.0));
            let before = std::mem::replace(&mut waiting, (load - f64::from(ready) * capacity.pod_load()).max(0.0));
            late += second.arrivals * share_above(before, waiting, served * capacity.slack);

            surge.update(&Backlog { waiting, rate: second.arrivals, ready, ordered }, capacity, startup, index as u64);
            counts.push(second.pods.max(surge.pods).max(kept));
        }
        late
    }
}

/// The share of a straight line between two values that lies above the limit.
fn share_above(first: f64, second: f64, limit: f64) -> f64 {
    let (low, high) = (first.min(second), first.max(second));
    if high <= limit {
        0.0
    } else if low >= limit {
        1.0
    } else {
        (high - limit) / (high - low)
    }
}
