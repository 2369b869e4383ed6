//! Counts and times requests. Each revision's counters are in its backend, so a request looks nothing up.

use std::{
    sync::atomic::{AtomicU16, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use ebb_telemetry::metrics::{FineHistogram, Histogram, Labels, Metric, Snapshot};

const REQUESTS: Metric = Metric::new("ebb_requests_total", "Requests that have ended, by their status code.");
const DURATION: Metric =
    Metric::new("ebb_request_duration_seconds", "From a request's arrival to the end of its response.");
const QUEUE_WAIT: Metric =
    Metric::new("ebb_queue_wait_seconds", "Time in the queue, of the requests that had to wait.");
const WAKE: Metric = Metric::new("ebb_wake_seconds", "From a request for a pod in standby until its app is awake.");

/// An app chooses its codes, so only this many get a series each. The rest count by their class.
const EXACT_CODES: usize = 16;

#[derive(Default)]
pub struct RequestCounters {
    /// Pairs of a status code and its count. A code takes the first pair whose code is still zero.
    codes: [(AtomicU16, AtomicU64); EXACT_CODES],
    classes: [AtomicU64; 10],
    duration: FineHistogram,
    pub queue_wait: Histogram,
    pub wake: Histogram,
}

impl RequestCounters {
    pub fn count(&self, code: u16, duration: Duration) {
        let is_for_code = |slot: &AtomicU16| match slot.load(Relaxed) {
            0 => slot.compare_exchange(0, code, Relaxed, Relaxed).err().is_none_or(|taken| taken == code),
            taken => taken == code,
        };
        let exact = self.codes.iter().find(|(slot, _)| is_for_code(slot)).map(|(_, count)| count);
        exact.unwrap_or_else(|| &self.classes[usize::from(code / 100 % 10)]).fetch_add(1, Relaxed);
        self.duration.observe(duration);
    }

    pub fn is_empty(&self) -> bool {
        self.duration.is_empty()
    }

    pub fn by_code(&self) -> impl Iterator<Item = (String, u64)> {
        // The count is read first, since a slot that has one has its code.
        let exact = self.codes.iter().map(|(code, count)| (count.load(Relaxed), code.load(Relaxed).to_string()));
        let classes = self.classes.iter().enumerate().map(|(class, count)| (count.load(Relaxed), format!("{class}xx")));
        exact.chain(classes).filter(|(count, _)| *count > 0).map(|(count, code)| (code, count))
    }

    pub fn report(&self, labels: &Labels, snapshot: &mut Snapshot) {
        self.by_code().for_each(|(code, count)| snapshot.counter(&REQUESTS, &labels.with("code", &code), count));
        snapshot.fine_histogram(&DURATION, labels, &self.duration);
        for (metric, histogram) in [(QUEUE_WAIT, &self.queue_wait), (WAKE, &self.wake)] {
            if histogram.count() > 0 {
                snapshot.histogram(&metric, labels, histogram);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn app_with_every_code_gets_few_series_and_loses_no_request() {
        let requests = RequestCounters::default();
        (100..1000).chain([100]).for_each(|code| requests.count(code, Duration::ZERO));
        let counts = Vec::from_iter(requests.by_code());
        assert_eq!((counts.len(), counts.iter().map(|(_, count)| count).sum::<u64>()), (EXACT_CODES + 9, 901));
        assert!(counts.contains(&("100".into(), 2)) && counts.contains(&("5xx".into(), 100)), "{counts:?}");
    }
}
