//! Leaves an idle histogram out of the export, and starts it again from zero with its next duration.
//!
//! `rate` misses whatever a series has counted before its first sample. So when a histogram returns, each reader first
//! gets it empty.

use std::time::{Duration, Instant, SystemTime};

use super::value::Reader;

const MAX_IDLE: Duration = Duration::from_secs(15 * 60);

/// A reader that first comes later may be an earlier one at a new address, to which zeros would look like a reset.
const RETURN_TIME: Duration = Duration::from_secs(2 * 60);

pub struct Totals {
    pub counts: Vec<u64>,
    pub microseconds: u64,
}

#[derive(Default)]
pub struct Expiry {
    /// The latest count that a reader has been given, and when one first was.
    latest: Option<(u64, Instant)>,
    reset: Option<Box<Reset>>,
}

/// What had been counted when the histogram was last left out.
struct Reset {
    time: SystemTime,
    /// The buckets in use, by index.
    counts: Vec<(usize, u64)>,
    microseconds: u64,
    returned: Option<Instant>,
    given_zeros: Vec<Reader>,
}

impl Expiry {
    /// From the totals since the start of the process to those that `reader` gets.
    pub fn apply(&mut self, mut totals: Totals, reader: Reader, now: Instant) -> Option<Totals> {
        let count = totals.counts.iter().sum();
        let unchanged_since = self.latest.filter(|(latest, _)| *latest == count).map(|(_, since)| since);
        if unchanged_since.is_some_and(|since| now.duration_since(since) >= MAX_IDLE) {
            if self.reset.as_ref().is_none_or(|reset| reset.returned.is_some()) {
                self.reset = Some(Box::new(Reset::new(totals)));
            }
            return None;
        }
        if let Some(reset) = &mut self.reset {
            let is_returning = now.duration_since(*reset.returned.get_or_insert(now)) < RETURN_TIME;
            if is_returning && !reset.given_zeros.contains(&reader) {
                reset.given_zeros.push(reader);
                return Some(Totals { counts: vec![0; totals.counts.len()], microseconds: 0 });
            }
            reset.counts.iter().for_each(|&(index, count)| totals.counts[index] -= count);
            totals.microseconds -= reset.microseconds;
        }
        self.latest = Some((count, unchanged_since.unwrap_or(now)));
        Some(totals)
    }

    /// When the totals that readers get were zero, unless that was at the start of the process.
    pub fn reset_time(&self) -> Option<SystemTime> {
        self.reset.as_ref().map(|reset| reset.time)
    }
}

impl Reset {
    fn new(Totals { counts, microseconds }: Totals) -> Self {
        let counts = counts.into_iter().enumerate().filter(|(_, count)| *count > 0).collect();
        Self { time: SystemTime::now(), counts, microseconds, returned: None, given_zeros: Vec::new() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn idle_histogram_is_left_out_and_each_reader_sees_it_return_from_zero() {
        let (mut expiry, start) = (Expiry::default(), Instant::now());
        for (minute, reader, total, expected) in [
            (0, 1, 5, Some(5)),
            (14, 1, 5, Some(5)),
            (15, 1, 5, None),
            (16, 2, 5, None),
            (60, 1, 6, Some(0)),
            (60, 1, 6, Some(1)),
            (61, 2, 7, Some(0)),
            (61, 2, 7, Some(2)),
            // A scraper that has moved.
            (70, 3, 7, Some(2)),
            (76, 1, 7, None),
            // A scraper that comes seldom misses nothing.
            (100, 1, 10, Some(0)),
            (130, 1, 10, Some(3)),
            (160, 1, 10, None),
        ] {
            let totals = Totals { counts: vec![0, total], microseconds: 10 * total };
            let reader = Reader::Scraper(Some([10, 0, 0, reader].into()));
            let given = expiry.apply(totals, reader, start + Duration::from_secs(60 * minute));
            let given = given.map(|totals| (totals.counts, totals.microseconds));
            assert_eq!(given, expected.map(|count| (vec![0, count], 10 * count)), "minute {minute}");
        }
    }
}
