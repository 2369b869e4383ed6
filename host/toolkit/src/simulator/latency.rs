//! How long requests took, from their arrival to their end.

/// Stands for a failed request.
const ENDLESS: u32 = u32::MAX;

/// Every request's time is kept, so that a percentile is exact. They are in microseconds, up to 71 minutes.
#[derive(Clone, Default)]
pub struct Latencies(Vec<u32>);

impl Latencies {
    /// `None` is a failed request.
    pub fn record(&mut self, latency: Option<u64>) {
        self.0.push(latency.map_or(ENDLESS, |latency| latency.min(u64::from(ENDLESS - 1)) as u32));
    }

    pub fn add(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    pub fn count(&self) -> u64 {
        self.0.len() as u64
    }

    /// How many failed, or took longer than `time`.
    pub fn slower_than(&self, time: u64) -> u64 {
        self.0.iter().filter(|latency| **latency == ENDLESS || u64::from(**latency) > time).count() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The time that `percent` of the requests do not exceed. It is infinite if that takes in a failed request, and
    /// zero if there are no requests.
    pub fn percentile_ms(&mut self, percent: f64) -> f64 {
        let Some(index) = (rank(self.0.len() as u64, percent) as usize).checked_sub(1) else { return 0.0 };
        match *self.0.select_nth_unstable(index).1 {
            ENDLESS => f64::INFINITY,
            micros => f64::from(micros) / 1000.0,
        }
    }
}

/// The fewest of `count` requests that make up `percent` of them. Whole numbers keep 99.9% of 1,000 at 999.
pub fn rank(count: u64, percent: f64) -> u64 {
    (count * (percent * 1e4).round() as u64).div_ceil(1_000_000).min(count)
}
