//! How many runner pods a namespace needs.
//!
//! Instances are spread over the ready runners, and the reports start again whenever another set of them is ready. So
//! each step is judged by the load that followed the step before.

use std::ops::RangeInclusive;

use ebb_link::runner::Usage;
use ebb_link_server::{RunnerLoad, USAGE_REPORTS};

/// The reports of 10 seconds are averaged, so that a burst counts for little.
const REPORTS_A_PERIOD: usize = 5;

/// A pod is added after this many periods in each of which the runners' mean use is above `HIGH`, or one's use of memory is.
const HIGH_PERIODS: usize = 3;
const HIGH: f32 = 0.7;

/// A pod goes after this many periods in each of which the others could have done its work, and stayed below `LOW`.
const LOW_PERIODS: usize = USAGE_REPORTS / REPORTS_A_PERIOD;
const LOW: f32 = 0.5;

pub fn decide(current: u32, bounds: RangeInclusive<u32>, load: &RunnerLoad) -> u32 {
    let ready = load.usage.len() as u32;
    let holds_for =
        |periods, holds: &dyn Fn(f32) -> bool| (0..periods).all(|age| total_use(&load.usage, age).is_some_and(holds));
    // A runner that is wanted and not ready yet is on its way, and an instance runs in one runner only.
    let can_grow = ready == current && load.instances > u64::from(current);
    let remaining = ready.min(current.saturating_sub(1));
    let is_short_of_memory =
        |reports: &Vec<Usage>| (0..HIGH_PERIODS).all(|age| mean(reports, age).is_some_and(|usage| usage.memory > HIGH));
    let is_high =
        holds_for(HIGH_PERIODS, &|total| total > HIGH * ready as f32) || load.usage.iter().any(is_short_of_memory);
    let wanted = if can_grow && is_high {
        current + 1
    } else if ready <= current && holds_for(LOW_PERIODS, &|total| total < LOW * remaining as f32) {
        current - 1
    } else {
        current
    };
    wanted.min(*bounds.end()).max(*bounds.start())
}

/// How many runners' worth of processor or of memory was in use, whichever is more. The latest period has age 0.
fn total_use(runners: &[Vec<Usage>], age: usize) -> Option<f32> {
    let (mut busy, mut memory) = (0.0, 0.0);
    for reports in runners {
        let usage = mean(reports, age)?;
        (busy, memory) = (busy + usage.busy, memory + usage.memory);
    }
    Some(f32::max(busy, memory))
}

fn mean(reports: &[Usage], age: usize) -> Option<Usage> {
    let period = reports.rchunks_exact(REPORTS_A_PERIOD).nth(age)?;
    let mean = |part: fn(&Usage) -> f32| period.iter().map(part).sum::<f32>() / REPORTS_A_PERIOD as f32;
    Some(Usage { busy: mean(|usage| usage.busy), memory: mean(|usage| usage.memory) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each part is a number of seconds, and the shares of processor and memory in that time.
    fn reports(parts: &[(usize, f32, f32)]) -> Vec<Usage> {
        parts.iter().flat_map(|&(seconds, busy, memory)| vec![Usage { busy, memory }; seconds / 2]).collect()
    }

    #[test]
    fn count_follows_lasting_use() {
        let (hot, idle) = (&[(30, 0.9, 0.1)][..], &[(300, 0.1, 0.1)][..]);
        for (name, current, instances, runners, expected) in [
            ("the first", 0, 0, vec![], 1),
            ("no link", 3, 9, vec![], 3),
            ("busy", 1, 2, vec![hot], 2),
            ("short of memory", 1, 2, vec![&[(30, 0.0, 0.8)]], 2),
            ("not for long", 1, 2, vec![&[(100, 0.1, 0.1), (20, 1.0, 0.1)]], 1),
            ("one dip", 1, 2, vec![&[(14, 0.9, 0.1), (2, 0.3, 0.1), (14, 0.9, 0.1)]], 2),
            ("no instance for another runner", 2, 2, vec![hot, hot], 2),
            ("another is compiling", 2, 9, vec![hot], 2),
            ("another has only just begun", 2, 9, vec![hot, &[(10, 0.9, 0.1)]], 2),
            ("one of two is busy", 2, 9, vec![hot, idle], 2),
            ("one of two is short of memory", 2, 9, vec![&[(30, 0.1, 1.0)], idle], 3),
            ("the maximum", 4, 9, vec![hot; 4], 4),
            ("above the maximum", 9, 9, vec![], 4),
            ("idle", 3, 9, vec![idle; 3], 2),
            ("idle for four minutes", 2, 9, vec![&[(240, 0.1, 0.1)]; 2], 2),
            ("busy a while ago", 2, 9, vec![&[(20, 0.6, 0.1), (280, 0.0, 0.1)]; 2], 2),
            ("one would be half busy", 2, 9, vec![&[(300, 0.3, 0.1)]; 2], 2),
            ("one would be half full", 2, 9, vec![&[(300, 0.0, 0.3)]; 2], 2),
            ("the second never started", 2, 9, vec![idle], 1),
            ("a rollout has an extra pod", 2, 9, vec![idle; 3], 2),
            ("the minimum", 1, 0, vec![idle], 1),
        ] {
            let load = RunnerLoad { revisions: 9, instances, usage: runners.into_iter().map(reports).collect() };
            assert_eq!(decide(current, 1..=4, &load), expected, "{name}");
        }
    }
}
