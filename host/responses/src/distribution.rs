//! Durations, in buckets whose width grows with their value. Only the buckets in use take memory.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Each doubling has 16 buckets, so the middle of one is within 1/32 of every duration in it.
const PRECISION_BITS: u32 = 4;

/// About 13 days. Anything longer counts as this.
const MAX_MICROS: u64 = (1 << 40) - 1;

/// Proxies send this to controllers of other releases, so the numbers of the buckets cannot change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Distribution {
    /// Pairs of a bucket's number and its count, in order.
    buckets: Vec<(u16, u32)>,
    micros: u64,
}

impl Distribution {
    pub fn record(&mut self, duration: Duration) {
        let micros = duration.as_micros().min(MAX_MICROS.into()) as u64;
        self.add_to_bucket(bucket_of(micros), 1);
        self.micros = self.micros.saturating_add(micros);
    }

    pub fn add(&mut self, other: &Self) {
        other.buckets.iter().for_each(|&(bucket, count)| self.add_to_bucket(bucket, count));
        self.micros = self.micros.saturating_add(other.micros);
    }

    pub fn count(&self) -> u64 {
        self.buckets.iter().map(|&(_, count)| u64::from(count)).sum()
    }

    /// Zero if there are no durations.
    pub fn mean(&self) -> Duration {
        Duration::from_micros(self.micros.checked_div(self.count()).unwrap_or(0))
    }

    /// The middle and the count of each bucket in use, shortest first.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u32)> {
        self.buckets.iter().map(|&(bucket, count)| (Duration::from_micros(middle_of(bucket)), count))
    }

    /// The duration that `percent` of all do not exceed.
    pub fn percentile(&self, percent: f64) -> Option<Duration> {
        let (rank, mut seen) = ((self.count() as f64 * percent / 100.0).ceil() as u64, 0);
        self.buckets().find_map(|(duration, count)| {
            seen += u64::from(count);
            (seen >= rank).then_some(duration)
        })
    }

    fn add_to_bucket(&mut self, bucket: u16, count: u32) {
        match self.buckets.binary_search_by_key(&bucket, |&(bucket, _)| bucket) {
            Ok(place) => self.buckets[place].1 = self.buckets[place].1.saturating_add(count),
            Err(place) => self.buckets.insert(place, (bucket, count)),
        }
    }
}

fn bucket_of(micros: u64) -> u16 {
    let shift = micros.max(1).ilog2().saturating_sub(PRECISION_BITS);
    ((u64::from(shift) << PRECISION_BITS) + (micros >> shift)) as u16
}

fn middle_of(bucket: u16) -> u64 {
    let bucket = u64::from(bucket.min(bucket_of(MAX_MICROS)));
    let shift = (bucket >> PRECISION_BITS).saturating_sub(1);
    ((bucket - (shift << PRECISION_BITS)) << shift) + (1 << shift) / 2
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn of(micros: &[u64]) -> Distribution {
        let mut distribution = Distribution::default();
        micros.iter().for_each(|&micros| distribution.record(Duration::from_micros(micros)));
        distribution
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn percentiles_of_a_sum_are_within_a_32nd(
            mut micros in vec((0..=MAX_MICROS, 0..=40u32).prop_map(|(micros, shift)| micros >> shift), 1..200),
            percent in 1..=100usize,
        ) {
            let (first, second) = micros.split_at(micros.len() / 2);
            let mut sum = of(first);
            sum.add(&of(second));
            micros.sort_unstable();
            let exact = micros[(micros.len() * percent).div_ceil(100) - 1];
            let found = sum.percentile(percent as f64).unwrap().as_micros() as u64;
            prop_assert!(found.abs_diff(exact) * 32 <= exact, "{found} for {exact}");
            prop_assert_eq!(sum.mean().as_micros() as u64, micros.iter().sum::<u64>() / micros.len() as u64);
        }
    }

    #[test]
    fn wire_format_is_fixed() {
        let text = serde_json::to_string(&of(&[0, 503_000, 503_001])).unwrap();
        assert_eq!(text, r#"{"buckets":[[0,1],[254,2]],"micros":1006001}"#);
    }
}
