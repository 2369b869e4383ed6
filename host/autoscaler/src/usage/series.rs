//! Turns the measurements of one pod into its current figure, or into the reason why it has none.

use std::{collections::HashMap, time::Duration};

use ebb_kube::usage::{ContainerUsage, Cpu, Measurement};
use ebb_sandbox::revision::PodUsage;
use jiff::Timestamp;

use crate::clock::elapsed;

/// By default metrics-server measures once a minute, and a kubelet's figures are some seconds old already.
const MAX_AGE: Duration = Duration::from_secs(120);

/// A figure also goes when its source has not repeated it for this long.
const MAX_SILENCE: Duration = Duration::from_secs(45);

/// A first figure takes two measurements, so up to this long it is no failure to have none.
const MAX_WAIT: Duration = Duration::from_secs(180);

pub struct Series {
    /// By container.
    counters: HashMap<String, Counter>,
    latest: Option<Figure>,
    /// When the source last gave a figure, or else when the measuring began.
    heard: Timestamp,
    /// Of the latest measurement.
    error: Option<String>,
}

#[derive(Clone, Copy)]
struct Figure {
    time: Timestamp,
    cpu_cores: f64,
    memory_bytes: u64,
}

struct Counter {
    time: Timestamp,
    total: Duration,
    /// Between this total and the one before.
    cores: Option<f64>,
}

impl Series {
    pub fn new(now: Timestamp) -> Self {
        Self { counters: HashMap::new(), latest: None, heard: now, error: None }
    }

    /// A figure needs all of `containers`, and counts no other.
    pub fn record(&mut self, containers: &[&str], measurement: Measurement, now: Timestamp) {
        self.error = measurement.as_ref().err().cloned();
        let found = measurement.unwrap_or_default();
        let figures = Vec::from_iter(containers.iter().filter_map(|name| {
            let usage = found.iter().find(|usage| usage.name == *name)?;
            Some(Figure { time: usage.time, cpu_cores: self.cores(usage)?, memory_bytes: usage.memory_bytes })
        }));
        if figures.len() == containers.len() {
            self.heard = now;
            self.latest = figures.into_iter().reduce(|sum, next| Figure {
                time: sum.time.min(next.time),
                cpu_cores: sum.cpu_cores + next.cpu_cores,
                memory_bytes: sum.memory_bytes.saturating_add(next.memory_bytes),
            });
        }
    }

    fn cores(&mut self, usage: &ContainerUsage) -> Option<f64> {
        let (time, total) = match usage.cpu {
            Cpu::Cores(cores) => return Some(cores),
            Cpu::Total(total) => (usage.time, total),
        };
        let cores = self.counters.get(&usage.name).and_then(|last| match elapsed(last.time, time) {
            // A kubelet repeats a measurement until it has made the next.
            _ if last.time == time => last.cores,
            between if between.is_zero() || between > MAX_AGE => None,
            // A container that has restarted counts from zero again.
            between => Some(total.checked_sub(last.total)?.div_duration_f64(between)),
        });
        self.counters.insert(usage.name.clone(), Counter { time, total, cores });
        cores
    }

    pub fn current(&self, name: &str, now: Timestamp) -> Option<PodUsage> {
        let Figure { time, cpu_cores, memory_bytes } = self.fresh(now)?;
        Some(PodUsage { name: name.into(), cpu_cores, memory_bytes, age_ms: elapsed(time, now).as_millis() as u32 })
    }

    fn fresh(&self, now: Timestamp) -> Option<Figure> {
        self.latest.filter(|figure| elapsed(figure.time, now) <= MAX_AGE && elapsed(self.heard, now) <= MAX_SILENCE)
    }

    /// `None` while there is a figure, or one is still to be expected.
    pub fn failure(&self, now: Timestamp) -> Option<String> {
        let silence = elapsed(self.heard, now);
        if self.fresh(now).is_some() {
            None
        } else if self.error.is_some() {
            self.error.clone()
        } else if self.latest.is_some() && silence <= MAX_SILENCE {
            Some(format!(
                "its latest measurement is over {} seconds old, or its node's clock is behind",
                MAX_AGE.as_secs()
            ))
        } else {
            (silence > MAX_WAIT).then(|| format!("it has not been measured for {} seconds", MAX_WAIT.as_secs()))
        }
    }
}

#[cfg(test)]
mod tests {
    use ebb_testing::START;

    use super::*;

    fn at(second: u64) -> Timestamp {
        START + Duration::from_secs(second)
    }

    fn total(name: &str, second: u64, cpu_seconds: u64) -> ContainerUsage {
        let cpu = Cpu::Total(Duration::from_secs(cpu_seconds));
        ContainerUsage { name: name.into(), time: at(second), cpu, memory_bytes: 100 }
    }

    fn seen(series: &Series, second: u64) -> Option<(f64, u64, u32)> {
        series.current("pod", at(second)).map(|pod| (pod.cpu_cores, pod.memory_bytes, pod.age_ms))
    }

    #[test]
    fn rate_comes_from_two_totals_of_one_run_of_a_container() {
        let mut series = Series::new(START);
        for (now, measured, cpu_seconds, expected) in [
            (5, 0, 100, None),
            (10, 0, 100, None),
            (15, 10, 105, Some((0.5, 100, 5000))),
            (20, 10, 105, Some((0.5, 100, 10_000))),
            // A restart.
            (25, 20, 1, Some((0.5, 100, 15_000))),
            (30, 30, 21, Some((2.0, 100, 0))),
            // Too long a time to average over.
            (300, 300, 22, None),
            // The node's clock is ahead.
            (305, 310, 32, Some((1.0, 100, 0))),
        ] {
            series.record(&["app"], Ok(vec![total("app", measured, cpu_seconds)]), at(now));
            assert_eq!(seen(&series, now), expected, "at {now}");
        }
    }

    #[test]
    fn figure_is_the_sum_of_all_the_apps_containers_and_no_other() {
        let mut series = Series::new(START);
        let mut record = |second, found| {
            series.record(&["app", "sidecar"], Ok(found), at(second));
            seen(&series, second)
        };
        assert_eq!(record(0, vec![total("app", 0, 0), total("ebb-pod", 0, 0)]), None);
        assert_eq!(record(4, vec![total("app", 4, 4), total("sidecar", 4, 0), total("ebb-pod", 4, 4)]), None);
        let all = vec![total("app", 8, 8), total("sidecar", 6, 1), total("ebb-pod", 8, 8)];
        assert_eq!(record(8, all), Some((1.5, 200, 2000)));
    }

    #[test]
    fn figure_that_is_dropped_leaves_a_reason() {
        let rate = || Ok(vec![ContainerUsage { cpu: Cpu::Cores(1.0), ..total("app", 0, 0) }]);
        let state = |series: &Series, second| (seen(series, second).is_some(), series.failure(at(second)));
        let mut series = Series::new(START);
        assert_eq!(state(&series, 180), (false, None));
        assert_eq!(state(&series, 181), (false, Some("it has not been measured for 180 seconds".into())));

        series.record(&["app"], rate(), START);
        series.record(&["app"], Err("down".into()), at(5));
        assert_eq!([state(&series, 45), state(&series, 46)], [(true, None), (false, Some("down".into()))]);

        series.record(&["app"], rate(), at(120));
        assert_eq!(state(&series, 120), (true, None));
        assert!(matches!(state(&series, 121), (false, Some(cause)) if cause.contains("over 120 seconds old")));
    }
}
