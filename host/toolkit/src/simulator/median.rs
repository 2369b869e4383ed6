//! Keeps luck out of the result where a trace leaves the times of its requests open.
//!
//! One chance burst can make a policy keep pods for minutes, which in a short trace is much of the result.

use std::io;

use fastrand::Rng;

use super::{
    candidate::Candidate,
    diagnostics::Diagnostics,
    parallel,
    replay::Scenario,
    stats::PolicyStats,
    units::{MINUTE, format_ms, grouped},
};

const MAX_DRAWS: u64 = 11;

// The most that all draws together may replay. A longer trace evens out its own luck.
const MAX_TIME: u64 = 240 * MINUTE;
const MAX_REQUESTS: u64 = 2_000_000;

/// Replays the draw of the random times that gives this policy its median pod-seconds.
pub fn replay(
    scenario: &Scenario,
    candidate: &Candidate,
    diagnostics: &mut Diagnostics,
) -> anyhow::Result<PolicyStats> {
    let count = count(scenario);
    if count < 3 {
        return parallel::replay(scenario, candidate, diagnostics);
    }
    let (mut seeds, mut silent) = (Rng::with_seed(scenario.seed), Diagnostics::new(Box::new(io::sink()), false));
    let (mut draws, mut latencies) = (Vec::new(), Vec::new());
    for number in 1..=count {
        diagnostics.progress(&format!("{}: draw {number} of {count}", candidate.label));
        let mut draw = scenario.clone();
        draw.seed = seeds.u64(..);
        let total = parallel::replay(&draw, candidate, &mut silent)?.total;
        latencies.extend(candidate.target.map(|target| total.latencies().percentile_ms(target.percent)));
        draws.push((total.pod_seconds().round() as u64, draw));
    }
    draws.sort_by_key(|(pod_seconds, _)| *pod_seconds);
    let [least, most] = [0, draws.len() - 1].map(|index| grouped(draws[index].0));
    let mut ranges = format!("{least} to {most} pod-seconds");
    if let Some(target) = candidate.target {
        latencies.sort_by(f64::total_cmp);
        let [least, most] = [0, latencies.len() - 1].map(|index| format_ms(latencies[index]));
        ranges += &format!(" and a p{} of {least} to {most}", target.percent);
    }
    let label = &candidate.label;
    diagnostics.note(&format!("{label}: the median of {count} draws of the requests' times, which gave {ranges}"));
    parallel::replay(&draws[draws.len() / 2].1, candidate, diagnostics)
}

/// How many draws to make. A made-up pattern needs only one, since there are no real times to come close to.
fn count(Scenario { workload, trace, .. }: &Scenario) -> u64 {
    let mut batches = trace.revisions.iter().flat_map(|revision| &revision.batches);
    if workload.trace.is_none() || !batches.any(|batch| batch.spread > 0 && batch.requests > 0) {
        return 1;
    }
    let requests: u64 = trace.revisions.iter().map(|revision| revision.count()).sum();
    let time = trace.length.saturating_mul(trace.revisions.len() as u64);
    MAX_DRAWS.min(MAX_TIME / time).min(MAX_REQUESTS / requests)
}
