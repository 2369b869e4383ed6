//! At which times after a request an idle pod is worth keeping.
//!
//! Shahrad et al. ("Serverless in the Wild") take one window from two percentiles of a histogram of gaps. Here each
//! bin is judged on its own: a pod there would have spared a cold start for each gap that ended in the bin, and idled
//! through each that lasted longer. So a revision may have several windows, or none.

use crate::gaps::{BINS, MIN_GAP_SECONDS, bin_of, start_ms};

/// With no gaps recorded, the plan keeps the pod for half the cost of a cold start. That prior has the weight of this
/// many gaps.
const PRIOR_GAPS: f32 = 2.0;

/// Times count from the end of the last request.
#[derive(Debug, PartialEq)]
pub enum Plan {
    Warm { until_ms: u64 },
    Cold { until_ms: Option<u64> },
}

pub fn at(gaps: &[f32; BINS], cold_start_cost: f32, idle_ms: u64, startup_ms: u64) -> Plan {
    let gains = gains(gaps, cold_start_cost);
    let shortest = bin_of(MIN_GAP_SECONDS * 1000);
    let is_worthwhile = |&bin: &usize| {
        // A neighbour's gaps count too, since the next will not fall exactly where the last ones did.
        let near = || (gains[bin - 1] + 2.0 * gains[bin] + gains[bin + 1]) / 4.0;
        let is_early = (start_ms(bin) as f32) < cold_start_cost * 500.0;
        bin <= shortest || near() + PRIOR_GAPS * seconds_in(bin) * if is_early { 1.0 } else { -1.0 } > 0.0
    };

    // A pod must start ahead of its window. One that is there stays through a pause too short to start another in.
    let mut until_ms = None;
    for bin in (bin_of(idle_ms)..BINS - 1).filter(is_worthwhile) {
        let ahead_ms = start_ms(bin).saturating_sub(startup_ms);
        if ahead_ms > until_ms.unwrap_or(idle_ms) {
            return until_ms.map_or(Plan::Cold { until_ms: Some(ahead_ms) }, |until_ms| Plan::Warm { until_ms });
        }
        until_ms = Some(start_ms(bin + 1));
    }
    until_ms.map_or(Plan::Cold { until_ms: None }, |until_ms| Plan::Warm { until_ms })
}

/// For each bin, what a pod there would have saved over the known gaps, less what it would have cost, in pod-seconds.
fn gains(gaps: &[f32; BINS], cold_start_cost: f32) -> [f32; BINS] {
    let mut gains = [0.0; BINS];
    let mut longer = gaps[BINS - 1];
    for bin in (0..BINS - 1).rev() {
        let ended = gaps[bin];
        gains[bin] = ended * cold_start_cost - (longer + ended / 2.0) * seconds_in(bin);
        longer += ended;
    }
    gains
}

fn seconds_in(bin: usize) -> f32 {
    (start_ms(bin + 1) - start_ms(bin)) as f32 / 1000.0
}
