//! How one choice of settings did on one part of the trace.

use super::goal::{Goal, Limit, Measure};
use crate::simulator::{latency::Latencies, stats::Slice, units::SECOND};

/// A part is also counted in this many periods, to show how much its figures vary by chance.
const PERIODS: usize = 12;

/// Counts are the means of all draws of the random times.
#[derive(Clone, PartialEq)]
pub struct Figures {
    pub periods: Vec<Period>,
    /// For each percentage that is asked for, the milliseconds.
    percentiles: Vec<(f64, f64)>,
    draws: f64,
}

/// The sums of all draws.
#[derive(Clone, PartialEq)]
pub struct Period {
    pub requests: f64,
    pub pod_seconds: f64,
    pub standby_seconds: f64,
    cost: f64,
    cold_starts: f64,
    failed: f64,
    /// For the time of each latency goal, the requests that took longer.
    slow: Vec<(u64, f64)>,
}

impl Figures {
    /// `standby_cost` is what a pod in standby costs, as a share of a running one.
    pub fn of(slices: &[Slice], draws: usize, standby_cost: f64, goals: &[Goal], measures: &[Measure]) -> Self {
        let period = |number: usize| {
            let slices = &slices[slices.len() * number / PERIODS..slices.len() * (number + 1) / PERIODS];
            let count = |count: &dyn Fn(&Slice) -> u64| slices.iter().map(count).sum::<u64>() as f64;
            let seconds = |area: fn(&Slice) -> u128| slices.iter().map(area).sum::<u128>() as f64 / SECOND as f64;
            let slow = |goal: &Goal| match goal.limit {
                Limit::Time(time) => Some((time, count(&|slice| slice.latencies.slower_than(time)))),
                _ => None,
            };
            let (pod_seconds, standby_seconds) = (seconds(|slice| slice.pods), seconds(|slice| slice.standby));
            Period {
                requests: count(&|slice| slice.latencies.count()),
                pod_seconds,
                standby_seconds,
                cost: pod_seconds + standby_cost * standby_seconds,
                cold_starts: count(&|slice| slice.cold_starts),
                failed: count(&|slice| slice.latencies.slower_than(u64::MAX)),
                slow: goals.iter().filter_map(slow).collect(),
            }
        };
        let mut latencies = Latencies::default();
        slices.iter().for_each(|slice| latencies.add(&slice.latencies));
        let percentile = |measure: &Measure| match *measure {
            Measure::Latency(percent) => Some((percent, latencies.percentile_ms(percent))),
            _ => None,
        };
        let percentiles = measures.iter().filter_map(percentile).collect();
        Self { periods: (0..PERIODS).map(period).collect(), percentiles, draws: draws as f64 }
    }

    pub fn mean(&self, figure: impl Fn(&Period) -> f64) -> f64 {
        self.periods.iter().map(figure).sum::<f64>() / self.draws
    }

    pub fn each_period(&self, figure: impl Fn(&Period) -> f64) -> Vec<f64> {
        self.periods.iter().map(|period| figure(period) / self.draws).collect()
    }

    pub fn requests(&self) -> f64 {
        self.mean(|period| period.requests)
    }

    pub fn value(&self, measure: Measure) -> f64 {
        match measure {
            Measure::Latency(percent) => {
                self.percentiles.iter().find(|(known, _)| *known == percent).map_or(f64::NAN, |(_, time)| *time)
            }
            _ => self.mean(|period| period.counted_against(&Goal { measure, limit: Limit::Count(0.0) })),
        }
    }

    pub fn meets(&self, goal: &Goal) -> bool {
        self.value(goal.measure) <= goal.most(self.requests())
    }
}

impl Period {
    /// What a goal allows only so much of. For a latency, that is slow requests.
    pub fn counted_against(&self, goal: &Goal) -> f64 {
        match goal.measure {
            Measure::Cost => self.cost,
            Measure::ColdStarts => self.cold_starts,
            Measure::Failed => self.failed,
            Measure::Latency(_) => {
                self.slow.iter().find(|(time, _)| Limit::Time(*time) == goal.limit).map_or(0.0, |(_, count)| *count)
            }
        }
    }
}
