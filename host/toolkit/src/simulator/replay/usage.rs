//! Measures the pods' use of processor and memory at intervals, as a kubelet does.

use std::collections::BTreeMap;

use ebb_sandbox::revision::{PodUsage, Usage};

use super::pods::Pods;
use crate::simulator::{units::SECOND, workload::Workload};

const INTERVAL: u64 = 10 * SECOND;

pub struct UsageMeter {
    /// The time of the last measurement.
    measured: u64,
    /// By the pod's number: its processor time so far, and the cores that it has used since the measurement before.
    pods: BTreeMap<u64, (f64, Option<f64>)>,
}

impl UsageMeter {
    pub fn new(now: u64, pods: &Pods) -> Self {
        let mut meter = Self { measured: now, pods: BTreeMap::new() };
        meter.measure(now, pods);
        meter
    }

    /// Makes the measurements that are due by `now`. The pods must not have changed since the last call.
    pub fn advance(&mut self, now: u64, pods: &Pods) {
        let due = (now - self.measured) / INTERVAL;
        let last = self.measured + due * INTERVAL;
        // Only the last two can still be seen.
        (0..due.min(2)).rev().for_each(|back| self.measure(last - back * INTERVAL, pods));
    }

    pub fn read(&self, now: u64, pods: &Pods, revision: &str, workload: &Workload) -> Usage {
        let usage = |(number, _)| {
            Some(PodUsage {
                cpu_cores: self.pods.get(&number)?.1?,
                name: format!("{revision}-{number}"),
                memory_bytes: workload.pod_memory.unwrap_or(0),
                age_ms: ((now - self.measured) / 1000) as u32,
            })
        };
        Usage { pods: pods.processor_times(now).filter_map(usage).collect(), ..unmeasured(workload) }
    }

    fn measure(&mut self, time: u64, pods: &Pods) {
        let cores =
            |number, used| self.pods.get(&number).map(|(before, _)| (used - before) / (time - self.measured) as f64);
        self.pods = pods.processor_times(time).map(|(number, used)| (number, (used, cores(number, used)))).collect();
        self.measured = time;
    }
}

/// What a policy reads before any pod has been measured.
pub fn unmeasured(workload: &Workload) -> Usage {
    let cpu_request_cores = workload.cpu_share.map(|_| workload.pod_cpu);
    Usage { pods: Vec::new(), cpu_request_cores, memory_request_bytes: None }
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};
    use fastrand::Rng;

    use super::*;
    use crate::simulator::trace::Request;

    #[test]
    fn a_ready_pod_shows_its_average_between_the_last_two_measurements() {
        let flags = ["simulate", "--cpu-share=50%", "--pod-cpu=2", "--pod-memory=1Mi"];
        let matches = Workload::augment_args(Command::new("simulate")).get_matches_from(flags);
        let workload = Workload::from_arg_matches(&matches).unwrap();
        let mut pods = Pods::new(1, SECOND, 0, None).with_processor(0.5, 2.0);
        let mut meter = UsageMeter::new(0, &pods);
        let mut read_at = |pods: &mut Pods, now| {
            while let Some(time) = pods.next_event().filter(|time| *time <= now) {
                meter.advance(time, pods);
                pods.advance(time, drop);
            }
            meter.advance(now, pods);
            let usage = meter.read(now, pods, "shop", &workload);
            assert_eq!(usage.cpu_request_cores, Some(2.0));
            assert!(usage.pods.iter().all(|pod| pod.memory_bytes == 1 << 20));
            Vec::from_iter(usage.pods.iter().map(|pod| format!("{} {} {}", pod.name, pod.cpu_cores, pod.age_ms)))
        };
        assert!(pods.assign(Request { arrival: 0, duration: INTERVAL }, 0, &mut Rng::with_seed(1)));
        pods.resize(2, 0);
        assert_eq!(read_at(&mut pods, INTERVAL - 1), [""; 0]);
        assert_eq!(read_at(&mut pods, INTERVAL + SECOND), ["shop-1 0.5 1000"]);
        assert_eq!(read_at(&mut pods, 100 * INTERVAL), ["shop-1 0 0", "shop-2 0 0"]);
        pods.resize(1, 100 * INTERVAL);
        assert_eq!(read_at(&mut pods, 100 * INTERVAL), ["shop-1 0 0"]);
    }
}
