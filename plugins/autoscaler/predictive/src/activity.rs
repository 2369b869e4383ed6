//! Finds a revision's latest load in the history, and the gap that it ended.

use ebb_kpa_algorithm::is_busy;
use ebb_sdk::autoscaler::Observation;

use crate::gaps::MIN_GAP_SECONDS;

/// Load after a longer gap begins a new burst.
const BURST_GAP_SECONDS: u64 = 120;

/// Times are seconds since the Unix epoch.
#[derive(Clone, Copy, Default)]
pub struct Activity {
    /// When the last burst began.
    pub burst_second: u64,
    /// When the last load ended.
    pub busy_second: Option<u64>,
}

/// The latest run of seconds with load.
pub struct Load {
    pub start_second: u64,
    pub end_second: u64,
    /// Whether no earlier call saw it.
    pub is_new: bool,
}

impl Activity {
    pub fn burst_seconds(&self) -> u64 {
        self.busy_second.unwrap_or(0).saturating_sub(self.burst_second)
    }

    /// The host calls whenever load follows a second with none, so there is at most one new run.
    pub fn observe(&mut self, observation: &Observation) -> Option<Load> {
        let now = observation.now_ms / 1000;
        let backwards = || observation.history.iter().rev();
        let has_requests = has_requests(observation);
        let silent = if has_requests { 0 } else { backwards().take_while(|sample| !is_busy(sample)).count() };
        let busy = backwards().skip(silent).take_while(|sample| is_busy(sample)).count();

        let last = self.busy_second.map(|second| second.min(now));
        if !has_requests && busy == 0 {
            // A first pod counts as used, or it would go before the first request.
            let is_first_pod = last.is_none() && observation.pods.desired > 0;
            self.busy_second = last.or(is_first_pod.then_some(now));
            return is_first_pod.then_some(Load { start_second: now, end_second: now, is_new: true });
        }
        let end = now.saturating_sub(silent as u64);
        let start = end.saturating_sub(busy as u64);
        if last.is_none_or(|last| start > last + BURST_GAP_SECONDS) {
            self.burst_second = start;
        }
        // The host's seconds are not the clock's, so the same sample may seem a second later in the next call.
        let end = last.filter(|last| end <= last + 1).unwrap_or(end);
        self.busy_second = Some(end);
        Some(Load { start_second: start, end_second: end, is_new: last.is_none_or(|last| start > last) })
    }
}

/// Whether the revision is known to be without load now.
pub fn is_quiet(observation: &Observation) -> bool {
    // A host that has just started has not yet seen whether there is load.
    let is_known = observation.history.len() as u64 >= MIN_GAP_SECONDS || observation.pods.desired == 0;
    is_known && !has_requests(observation) && !observation.history.last().is_some_and(is_busy)
}

fn has_requests(observation: &Observation) -> bool {
    observation.in_flight > 0 || observation.queued > 0
}
