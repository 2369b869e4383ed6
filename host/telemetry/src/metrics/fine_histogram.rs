//! A histogram whose percentiles are true to 5%, wherever in a bucket a query puts them.
//!
//! Every series has every bound. A sum over series with different bounds would give wrong percentiles, and so would a
//! rate over buckets that began at different times. What saves series is that an idle histogram is left out whole.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    expiry::{Expiry, Totals},
    histogram,
    value::{Reader, Value},
};

/// The width of the buckets up to 10 ms, where that is 5%.
const MIN_WIDTH_MICROS: u64 = 500;

const BOUND_COUNT: usize = {
    let (mut count, mut bound) = (0, 0);
    while let Some(next) = next_bound(bound) {
        (count, bound) = (count + 1, next);
    }
    count
};

static BOUNDS: [f64; BOUND_COUNT] = {
    let (mut bounds, mut index, mut bound) = ([0.0; BOUND_COUNT], 0, 0);
    while let Some(next) = next_bound(bound) {
        bounds[index] = next as f64 / 1e6;
        (index, bound) = (index + 1, next);
    }
    bounds
};

/// In microseconds: up to 5% more, in four digits, and never past one of the coarse bounds, which queries may name.
const fn next_bound(bound: u64) -> Option<u64> {
    let next = bound + if bound / 20 > MIN_WIDTH_MICROS { bound / 20 } else { MIN_WIDTH_MICROS };
    let next = next - next % 10_u64.pow(next.ilog10().saturating_sub(3));
    let mut index = 0;
    while index < histogram::BOUNDS.len() {
        let coarse = (histogram::BOUNDS[index] * 1e6 + 0.5) as u64;
        if coarse > bound {
            return Some(if coarse < next { coarse } else { next });
        }
        index += 1;
    }
    None
}

#[derive(Default)]
pub struct FineHistogram {
    /// Allocated on first use, since most revisions never get a request.
    counts: OnceLock<Box<[AtomicU64]>>,
    microseconds: AtomicU64,
    scraped: Mutex<Expiry>,
    pushed: Mutex<Expiry>,
}

impl FineHistogram {
    #[inline]
    pub fn observe(&self, duration: Duration) {
        let counts = self.counts.get_or_init(|| (0..=BOUND_COUNT).map(|_| AtomicU64::new(0)).collect());
        let seconds = duration.as_secs_f64();
        counts[BOUNDS.partition_point(|bound| *bound < seconds)].fetch_add(1, Relaxed);
        self.microseconds.fetch_add(duration.as_micros() as u64, Relaxed);
    }

    pub fn is_empty(&self) -> bool {
        self.counts.get().is_none()
    }

    /// `None` while the histogram is empty or idle.
    pub(super) fn read(&self, reader: Reader, now: Instant) -> Option<Value> {
        let mut expiry = if reader == Reader::Pusher { &self.pushed } else { &self.scraped }.lock();
        let counts = self.counts.get()?.iter().map(|count| count.load(Relaxed)).collect();
        let totals = Totals { counts, microseconds: self.microseconds.load(Relaxed) };
        let Totals { counts, microseconds } = expiry.apply(totals, reader, now)?;
        Some(Value::Histogram { bounds: &BOUNDS, counts, sum: microseconds as f64 / 1e6, reset: expiry.reset_time() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_within_5_percent_or_half_a_millisecond_and_keep_the_coarse_bounds() {
        for pair in BOUNDS.windows(2) {
            let width = pair[1] - pair[0];
            assert!(width > 0.0 && width <= (0.05 * pair[0]).max(0.0005) + 1e-12, "{pair:?}");
        }
        assert!(histogram::BOUNDS.iter().all(|coarse| BOUNDS.contains(coarse)));
        assert_eq!(BOUND_COUNT, 239, "the manual gives this number");
    }

    #[test]
    fn bucket_holds_its_bound() {
        let histogram = FineHistogram::default();
        assert!(histogram.read(Reader::Pusher, Instant::now()).is_none());
        [500, 503, 1_000_000].into_iter().for_each(|length| histogram.observe(Duration::from_millis(length)));
        let Some(Value::Histogram { counts, .. }) = histogram.read(Reader::Pusher, Instant::now()) else { panic!() };
        let used = counts.iter().enumerate().filter(|(_, count)| **count > 0).map(|(index, _)| BOUNDS.get(index));
        assert_eq!(Vec::from_iter(used), [Some(&0.5), Some(&0.525), None]);
    }
}
