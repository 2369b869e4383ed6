//! How long a revision has been silent, and whether its last pod is worth keeping.

use ebb_sdk::autoscaler::{Observation, Responses};
use serde::{Deserialize, Serialize};

use crate::demand;

/// After so many silences in a row that outlasted the idle timeout, the last pod no longer waits for it.
const MAX_TIMEOUTS: u8 = 2;

#[derive(Default, Deserialize, Serialize)]
pub struct Idle {
    /// When the silence began. While there is load this is absent, so that it does not change with each call.
    since_ms: Option<u64>,
    timeouts: u8,
    /// The revision has woken with no ready pod, and has not answered yet.
    is_waking: bool,
    /// In seconds. With standby this is far less than a pod's start-up time.
    wake_time: Option<f32>,
}

/// The silence after which pods go that nothing else keeps.
pub fn linger_seconds(startup: f64) -> u64 {
    2 * demand::block_seconds(startup)
}

impl Idle {
    /// Returns when the silence began, if there is one of some seconds.
    pub fn observe(
        &mut self,
        observation: &Observation,
        recent: &Responses,
        startup: f64,
        timeout_ms: u64,
    ) -> Option<u64> {
        let Observation { now_ms, pods, .. } = *observation;
        if let Some(longest) = recent.queue.buckets.last().filter(|_| self.is_waking) {
            (self.is_waking, self.wake_time) = (false, Some(longest.ms / 1000.0));
        }
        let latest = demand::last(&observation.history, 5);
        let has_load = observation.in_flight > 0 || observation.queued > 0 || latest.iter().any(demand::is_busy);
        if !has_load {
            // A new pod has its full time from when it is ready.
            let is_starting = pods.ready == 0 && pods.starting > 0 && self.wake_time.is_none() && observation.reachable;
            let since_ms = self.since_ms.filter(|since_ms| !is_starting && *since_ms <= now_ms);
            return Some(*self.since_ms.insert(since_ms.unwrap_or(now_ms)));
        }
        if let Some(silence_ms) = self.since_ms.take().map(|since_ms| now_ms.saturating_sub(since_ms)) {
            self.is_waking = pods.ready == 0;
            if silence_ms > linger_seconds(startup) * 1000 {
                self.timeouts = if silence_ms > timeout_ms { self.timeouts.saturating_add(1) } else { 0 };
            }
        }
        None
    }

    /// How long the first request after a silence waits if there is no pod.
    pub fn cold_start(&self, startup: f64) -> f64 {
        self.wake_time.map_or(startup, |wake_time| startup.min(wake_time.into()))
    }

    pub fn is_waiting_futile(&self) -> bool {
        self.timeouts >= MAX_TIMEOUTS
    }
}
