//! What a policy may read about its revision: its name, its responses, and its pods' use of processor and memory.

use super::Observation;
#[cfg(target_arch = "wasm32")]
use crate::bindings::autoscaler::ebb::plugin::revision as host;
pub use crate::bindings::autoscaler::ebb::plugin::revision::{
    Bucket, Distribution, Identity, PodUsage, Responses, Statuses, Usage,
};
#[cfg(not(target_arch = "wasm32"))]
use crate::testing as host;

impl Observation {
    /// The revision's name, namespace, Service and labels.
    pub fn identity(&self) -> Identity {
        host::read_identity()
    }

    /// The times and statuses of the requests that ended in the last 1 to 300 `seconds`.
    ///
    /// The host begins to measure when a policy first reads this. One call may ask for up to 8 different lengths.
    pub fn responses(&self, seconds: u32) -> Responses {
        host::read_responses(seconds)
    }

    /// The processor time and memory that each ready pod uses. The host begins to measure when a policy first reads this.
    pub fn usage(&self) -> Usage {
        host::read_usage()
    }
}

impl Distribution {
    /// The distribution of these times, in milliseconds. For unit tests.
    pub fn of(times_ms: &[f32]) -> Self {
        let mut sorted = times_ms.to_vec();
        sorted.sort_by(f32::total_cmp);
        let buckets = sorted.chunk_by(f32::eq).map(|same| Bucket { ms: same[0], count: same.len() as u32 });
        let sum: f64 = sorted.iter().copied().map(f64::from).sum();
        Self { buckets: buckets.collect(), mean_ms: sum / sorted.len().max(1) as f64 }
    }

    /// The number of requests.
    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|bucket| u64::from(bucket.count)).sum()
    }

    /// The time that `percent` of the requests did not exceed, or `None` if there were none.
    pub fn percentile_ms(&self, percent: f64) -> Option<f64> {
        let (rank, mut seen) = ((self.count() as f64 * percent / 100.0).ceil() as u64, 0);
        self.buckets.iter().find_map(|bucket| {
            seen += u64::from(bucket.count);
            (seen >= rank).then_some(bucket.ms.into())
        })
    }
}

impl Responses {
    /// Successful requests over so many `seconds`, each with its milliseconds in the queue and in the app. For unit tests.
    pub fn of(seconds: u32, times_ms: &[(f32, f32)]) -> Self {
        let part = |of: fn(&(f32, f32)) -> f32| Distribution::of(&Vec::from_iter(times_ms.iter().map(of)));
        let success = times_ms.len() as u32;
        Self {
            seconds,
            queue: part(|(queue, _)| *queue),
            app: part(|(_, app)| *app),
            total: part(|(queue, app)| queue + app),
            statuses: Statuses {
                informational: 0,
                success,
                redirection: 0,
                client_error: 0,
                server_error: 0,
                abandoned: 0,
            },
        }
    }
}
