//! How likely a request is at each time after the last one, by the gaps that a revision has had.
//!
//! Shahrad et al. ("Serverless in the Wild") take one window from two percentiles of a histogram of gaps. Here each
//! bin is judged on its own: a pod there would have spared a cold start for each gap that ended in the bin, and idled
//! through each that lasted longer. So a revision may have several windows, or none.

use std::ops::Range;

use crate::gaps::{BINS, MIN_GAP_SECONDS, bin_of, start_ms};

/// The weight, in gaps, of the rate that is assumed for an unknown revision.
const PRIOR_GAPS: f32 = 2.0;

/// The weight, in gaps, of a wide stretch's rate in that of a bin. It keeps a chance gap from making a window.
const WIDE_GAPS: f32 = 4.0;

/// Each list holds sums over the bins before an index.
pub struct Rates {
    ended: [f32; BINS + 1],
    /// The seconds that gaps spent in those bins.
    idle: [f32; BINS + 1],
}

impl Rates {
    pub fn new(counts: &[f32; BINS]) -> Self {
        let mut rates = Self { ended: [0.0; BINS + 1], idle: [0.0; BINS + 1] };
        let all: f32 = counts.iter().sum();
        for (bin, count) in counts.iter().enumerate() {
            let seconds = (start_ms(bin + 1) - start_ms(bin)) as f32 / 1000.0;
            rates.idle[bin + 1] = rates.idle[bin] + (all - rates.ended[bin] - count / 2.0).max(0.0) * seconds;
            rates.ended[bin + 1] = rates.ended[bin] + count;
        }
        rates
    }

    /// The bins within `span` in which a pod is worth keeping, if there has been no load since `busy_ms`.
    pub fn windows(&self, busy_ms: u64, span: Range<u64>, worth: f32) -> impl Iterator<Item = Range<u64>> {
        let shortest = bin_of(MIN_GAP_SECONDS * 1000);
        let first = bin_of(span.start.saturating_sub(busy_ms)).max(shortest);
        (first..(bin_of(span.end.saturating_sub(busy_ms)) + 1).min(BINS - 1))
            .filter(move |bin| self.rate(*bin, shortest) * worth > 1.0)
            .map(move |bin| busy_ms + start_ms(bin)..busy_ms + start_ms(bin + 1))
    }

    /// The gaps that end in each second of idling in this bin.
    fn rate(&self, bin: usize, shortest: usize) -> f32 {
        let around = |reach: usize, prior_rate: f32, prior_gaps: f32| {
            let (from, to) = (bin.saturating_sub(reach).max(shortest), (bin + reach + 1).min(BINS - 1));
            let (ended, idle) = (self.ended[to] - self.ended[from], self.idle[to] - self.idle[from]);
            (ended + prior_gaps) / (idle + prior_gaps / prior_rate)
        };
        // The longer an unknown revision has been idle, the longer it is likely to stay so.
        let prior = 0.5 / (start_ms(bin) as f32 / 1000.0 + 20.0);
        // A neighbour's gaps count too, since the next will not fall exactly where the last ones did.
        around(1, around(bin * 3 / 10 + 1, prior, PRIOR_GAPS), WIDE_GAPS)
    }
}
