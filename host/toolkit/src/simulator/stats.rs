//! What a replay counts. All of it is whole numbers, so that sums do not depend on which thread finished first.

use ebb_api::standby::Mode;

use super::{
    latency::Latencies,
    target::{Minutes, Target},
};

/// How many slices of time a chart has.
pub const SLICES: u64 = 480;

/// One policy on a whole trace.
pub struct PolicyStats {
    pub label: String,
    pub standby: Option<Mode>,
    pub target: Option<Target>,
    pub total: Stats,
    /// The revisions that the report draws, each with its index in the trace.
    pub charted: Vec<(usize, Stats)>,
}

#[derive(Clone, Default)]
pub struct Stats {
    pub requests: u64,
    /// Turned away by a full queue, or timed out.
    pub failed: u64,
    pub calls: u64,
    /// In microseconds, for each request that waited and was then served.
    pub waits: Vec<u32>,
    /// Counted only if there is a target.
    pub minutes: Minutes,
    /// Whether the policy read what its pods use.
    pub has_read_usage: bool,
    pub slice_length: u64,
    /// The last also takes what comes after the end of the trace.
    pub slices: Vec<Slice>,
}

#[derive(Clone, Default)]
pub struct Slice {
    /// Running and queued requests, times microseconds.
    pub load: u128,
    /// Pods that are not in standby, times microseconds.
    pub pods: u128,
    /// Pods in standby, times microseconds.
    pub standby: u128,
    pub cold_starts: u64,
    pub wakes: u64,
    /// Of the requests that ended in the slice.
    pub latencies: Latencies,
}

impl Stats {
    pub fn new(length: u64) -> Self {
        let slice_length = length.div_ceil(SLICES).max(1);
        Self { slice_length, slices: vec![Slice::default(); SLICES as usize + 1], ..Self::default() }
    }

    /// The slices that lie within the trace.
    pub fn drawn(&self) -> &[Slice] {
        &self.slices[..SLICES as usize]
    }

    pub fn slice_at(&mut self, time: u64) -> &mut Slice {
        &mut self.slices[(time / self.slice_length).min(SLICES) as usize]
    }

    /// Counts a span in which the load and the pods did not change.
    pub fn accumulate(&mut self, mut from: u64, to: u64, load: u32, pods: u32, standby: u32) {
        while from < to && load + pods + standby > 0 {
            let index = from / self.slice_length;
            let end = if index < SLICES { to.min((index + 1) * self.slice_length) } else { to };
            let slice = self.slice_at(from);
            slice.load += u128::from(load) * u128::from(end - from);
            slice.pods += u128::from(pods) * u128::from(end - from);
            slice.standby += u128::from(standby) * u128::from(end - from);
            from = end;
        }
    }

    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.failed += other.failed;
        self.calls += other.calls;
        self.minutes.all += other.minutes.all;
        self.minutes.met += other.minutes.met;
        self.has_read_usage |= other.has_read_usage;
        self.waits.extend(&other.waits);
        for (sum, slice) in self.slices.iter_mut().zip(&other.slices) {
            sum.load += slice.load;
            sum.pods += slice.pods;
            sum.standby += slice.standby;
            sum.cold_starts += slice.cold_starts;
            sum.wakes += slice.wakes;
            sum.latencies.add(&slice.latencies);
        }
    }

    /// Of all requests.
    pub fn latencies(&self) -> Latencies {
        let mut all = Latencies::default();
        self.slices.iter().for_each(|slice| all.add(&slice.latencies));
        all
    }

    pub fn cold_starts(&self) -> u64 {
        self.slices.iter().map(|slice| slice.cold_starts).sum()
    }

    pub fn wakes(&self) -> u64 {
        self.slices.iter().map(|slice| slice.wakes).sum()
    }

    pub fn pod_seconds(&self) -> f64 {
        self.seconds(|slice| slice.pods)
    }

    pub fn standby_seconds(&self) -> f64 {
        self.seconds(|slice| slice.standby)
    }

    fn seconds(&self, area: fn(&Slice) -> u128) -> f64 {
        (self.slices.iter().map(area).sum::<u128>() / 1000) as f64 / 1000.0
    }
}
