//! Counts each request that ends, for the user and for the policy.

use std::sync::Arc;

use super::{pods::Response, source::RevisionSource};
use crate::simulator::{
    stats::Stats,
    target::{MinuteCounter, Target},
};

pub struct Results {
    pub stats: Stats,
    minutes: Option<MinuteCounter>,
    pub source: Arc<RevisionSource>,
}

impl Results {
    pub fn new(length: u64, target: Option<Target>, source: RevisionSource) -> Self {
        Self { stats: Stats::new(length), minutes: target.map(MinuteCounter::new), source: Arc::new(source) }
    }

    pub fn into_stats(self) -> Stats {
        let minutes = self.minutes.map(|counter| counter.minutes()).unwrap_or_default();
        Stats { minutes, has_read_usage: self.source.has_read_usage(), ..self.stats }
    }

    pub fn record(&mut self, now: u64, response: Response) {
        let latency = (!response.has_failed).then_some(now - response.arrival);
        let wait = latency.and(response.start).map(|start| (start - response.arrival) as u32);
        self.stats.failed += u64::from(response.has_failed);
        self.stats.waits.extend(wait.filter(|wait| *wait > 0));
        self.stats.slice_at(now).latencies.record(latency);
        if let Some(minutes) = &mut self.minutes {
            minutes.record(now, latency);
        }
        self.source.record_response(now, response);
    }
}
