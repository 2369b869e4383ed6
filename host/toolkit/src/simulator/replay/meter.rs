//! What the controller knows of the load: the proxy reports each second, and at once when a queue grows.

use std::{collections::VecDeque, iter::repeat_n, sync::Arc};

use ebb_policy::Readings;
use ebb_sandbox::{
    autoscaler::{MAX_HISTORY_SECONDS, Sample},
    revision::Source,
};

use crate::simulator::units::SECOND;

const NOTHING: Sample = Sample { concurrency: 0.0, requests: 0.0 };

#[derive(Default)]
pub struct Meter {
    /// The end of the present second, unless it has had no load.
    next_report: Option<u64>,
    /// Requests times microseconds, in this second.
    area: u64,
    arrivals: u32,
    longest_queue: u32,
    /// Requests in flight and queued, as last reported.
    reported: (u32, u32),
    /// Ends with the latest second that had load, which ended at `end_second`.
    samples: VecDeque<Sample>,
    end_second: u64,
}

impl Meter {
    pub fn next_report(&self) -> Option<u64> {
        self.next_report
    }

    pub fn count_arrival(&mut self, now: u64) {
        self.arrivals += 1;
        self.next_report.get_or_insert((now / SECOND + 1) * SECOND);
    }

    /// The span must not pass the next report.
    pub fn accumulate(&mut self, span: u64, load: u32) {
        self.area += span * u64::from(load);
    }

    /// Returns whether the queue is the longest of this second, which the proxy reports at once.
    pub fn note_queue(&mut self, in_flight: u32, queued: u32) -> bool {
        let has_grown = queued > self.longest_queue;
        if has_grown {
            (self.longest_queue, self.reported) = (queued, (in_flight, queued));
        }
        has_grown
    }

    /// The proxy also reports at once each new peak that follows a wake.
    pub fn note_peak(&mut self, in_flight: u32, queued: u32) {
        self.reported = (in_flight, queued);
    }

    /// Ends the second. Returns whether the one before it had no load.
    pub fn report(&mut self, in_flight: u32, queued: u32) -> bool {
        let Some(now) = self.next_report else { return false };
        let longest = MAX_HISTORY_SECONDS as usize;
        let gap = (now / SECOND - self.end_second - 1) as usize;
        let has_woken = gap > 0 || self.samples.is_empty();
        let sample = Sample { concurrency: self.area as f32 / SECOND as f32, requests: self.arrivals as f32 };
        self.samples.extend(repeat_n(NOTHING, gap.min(longest)).chain([sample]));
        self.samples.drain(..self.samples.len().saturating_sub(longest));

        (self.end_second, self.area, self.arrivals) = (now / SECOND, 0, 0);
        (self.longest_queue, self.reported) = (queued, (in_flight, queued));
        self.next_report = (in_flight + queued > 0).then_some(now + SECOND);
        has_woken
    }

    pub fn read(&self, now: u64, seconds: u32, metrics: Vec<(String, f64)>, revision: Arc<dyn Source>) -> Readings {
        let mut history = vec![NOTHING; seconds as usize];
        let end = history.len().saturating_sub((now / SECOND - self.end_second) as usize);
        let (older, newer) = self.samples.as_slices();
        let unfilled = copy_to_end(newer, &mut history[..end]);
        copy_to_end(older, unfilled);
        Readings { history, in_flight: self.reported.0, queued: self.reported.1, metrics, revision }
    }
}

/// Copies as many of the last samples as fit. Returns the slots before them.
fn copy_to_end<'a>(samples: &[Sample], slots: &'a mut [Sample]) -> &'a mut [Sample] {
    let (before, filled) = slots.split_at_mut(slots.len().saturating_sub(samples.len()));
    filled.copy_from_slice(&samples[samples.len() - filled.len()..]);
    before
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::revision::Reads;

    use super::*;

    #[test]
    fn quiet_seconds_are_zeros_and_load_after_them_wakes() {
        let mut meter = Meter::default();
        let woken = [(1, 2), (2, 3), (4, 1)].map(|(second, load)| {
            meter.count_arrival(second * SECOND);
            meter.accumulate(SECOND / 2, load);
            meter.report(0, 0)
        });
        assert_eq!(woken, [true, false, true]);
        let history = meter.read(6 * SECOND + 1, 7, Vec::new(), Arc::new(Reads::default())).history;
        assert_eq!(
            Vec::from_iter(history.iter().map(|sample| sample.concurrency)),
            [0.0, 0.0, 1.0, 1.5, 0.0, 0.5, 0.0]
        );
    }

    #[test]
    fn the_history_stays_in_order_as_old_seconds_are_dropped() {
        let (mut meter, longest) = (Meter::default(), u64::from(MAX_HISTORY_SECONDS));
        for second in 0..3 * longest {
            meter.count_arrival(second * SECOND);
            meter.accumulate(SECOND, second as u32 % 8);
            meter.report(0, 0);
            let history = meter.read((second + 1) * SECOND, 3, Vec::new(), Arc::new(Reads::default())).history;
            let expected = [2, 1, 0].map(|back| (second.saturating_sub(back) % 8) as f32);
            assert_eq!(Vec::from_iter(history.iter().map(|sample| sample.concurrency)), expected);
        }
    }
}
