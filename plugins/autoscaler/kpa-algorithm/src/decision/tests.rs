//! Each rule of the algorithm, played out on a revision that does as it is told.

use ebb_sdk::autoscaler::{Bounds, Pods};

use super::*;
use crate::config::tests::settings;

struct Revision {
    observation: Observation,
    reason: String,
    wake: Wake,
    /// Whether pods become ready as soon as they are asked for.
    pods_start: bool,
}

impl Revision {
    /// Has no state or history yet. The target is 10 a pod and the windows are 60 and 6 seconds, unless annotated.
    fn fresh(annotations: &str, keys: &str, pods: u32) -> Self {
        let observation = Observation {
            now_ms: 1_800_000_000_000,
            settings: settings(&format!("{annotations} target=10 target-utilization-percentage=100"), keys, 0),
            history: vec![],
            in_flight: 0,
            queued: 0,
            pods: Pods { ready: pods, starting: 0, desired: pods, startup_ms: None },
            bounds: Bounds { min: 0, max: None },
            reachable: true,
            metrics: vec![],
            state: vec![],
        };
        Self { observation, reason: String::new(), wake: Wake::Tick, pods_start: true }
    }

    /// Has long had just the load for `pods`.
    fn steady(annotations: &str, keys: &str, pods: u32) -> Self {
        let mut revision = Self::fresh(annotations, keys, pods);
        assert_eq!(revision.run(130, pods as f32 * 10.0), pods);
        revision
    }

    fn decide(&mut self) -> u32 {
        let Observation { settings, state, bounds, .. } = &self.observation;
        let decision = decide(&Config::read(settings).0, &self.observation, state, bounds.min);
        let count = decision.pods.max(bounds.min);
        let pods = &mut self.observation.pods;
        pods.desired = count;
        pods.ready = if self.pods_start { count } else { pods.ready.min(count) };
        pods.starting = count - pods.ready;
        (self.observation.state, self.reason, self.wake) = (decision.state, decision.reason, decision.wake);
        count
    }

    fn pass(&mut self, seconds: u64, load: f32) {
        self.observation.now_ms += seconds * 1000;
        self.observation.history.extend((0..seconds).map(|_| Sample { concurrency: load, requests: load }));
    }

    /// Decides every two seconds, and returns the last count.
    fn run(&mut self, seconds: u64, load: f32) -> u32 {
        for _ in 0..seconds / 2 {
            self.pass(2, load);
            self.decide();
        }
        self.observation.pods.desired
    }

    /// Decides while requests wait, which then go away.
    fn queue(&mut self, in_flight: u32, queued: u32) -> u32 {
        (self.observation.in_flight, self.observation.queued) = (in_flight, queued);
        let count = self.decide();
        (self.observation.in_flight, self.observation.queued) = (0, 0);
        count
    }

    /// Replaces the whole history, as if the load had always been so, and decides a tick later.
    fn jump(&mut self, load: f32) -> u32 {
        self.observation.history.fill(Sample { concurrency: load, requests: load });
        self.run(2, load)
    }

    fn seconds_to_zero(&mut self) -> Option<u64> {
        (1..500).find(|_| self.run(2, 0.0) == 0).map(|ticks| ticks * 2)
    }
}

#[test]
fn one_step() {
    for (annotations, keys, from, load, to, reason) in [
        ("", "", 4, 40.0, 4, "concurrency 40 over 60s, target 10 a pod"),
        ("", "", 4, 42.4, 5, "concurrency 42.4 over 60s, target 10 a pod"),
        ("", "", 1, 0.001, 1, "concurrency under 0.01 over 60s, target 10 a pod"),
        ("", "", 1, 0.0, 0, "no requests for 60s"),
        ("metric=rps", "", 4, 30.0, 3, "rps 30 over 60s, target 10 a pod"),
        ("", "", 9, 1.0, 4, "limited by max-scale-down-rate"),
        ("", "max-scale-down-rate=4", 9, 1.0, 2, "limited by max-scale-down-rate"),
        ("", "max-scale-up-rate=1.1", 2, 100.0, 3, "limited by max-scale-up-rate"),
        ("", "max-scale-up-rate=1.1", 50, 1000.0, 55, "limited by max-scale-up-rate"),
        ("activation-scale=3", "", 4, 1.0, 3, "raised to activation-scale"),
        ("activation-scale=3", "", 4, 0.0, 2, "limited by max-scale-down-rate"),
        ("", "", 100, f32::INFINITY, MAX_PODS, ""),
    ] {
        let mut revision = Revision::steady(annotations, keys, from);
        assert_eq!(revision.jump(load), to, "{annotations} {keys} {from} {load}");
        assert!(revision.reason.ends_with(reason), "{}", revision.reason);
    }
}

#[test]
fn extra_calls_do_not_speed_up_scale_down() {
    let mut revision = Revision::steady("", "", 16);
    assert_eq!(revision.jump(1.0), 8);
    for expected in [[8; 19].as_slice(), &[4; 20], &[2]].concat() {
        revision.observation.now_ms += 100;
        assert!(revision.decide() >= expected);
    }
    assert_eq!(revision.run(4, 1.0), 1);
}

#[test]
fn an_unreachable_revision_skips_the_rate_the_delay_and_the_retention() {
    let mut revision = Revision::steady("scale-down-delay=5m scale-to-zero-pod-retention-period=5m", "", 16);
    revision.observation.reachable = false;
    assert_eq!(revision.jump(0.0), 0);
}

#[test]
fn panic_begins_at_the_threshold() {
    for (annotations, load, pods) in [("", 70.0, 5), ("", 80.0, 8), ("panic-threshold-percentage=300", 80.0, 5)] {
        let mut revision = Revision::steady(annotations, "", 4);
        revision.pass(6, load);
        assert_eq!(revision.decide(), pods, "{annotations} {load}");
    }
}

#[test]
fn panic_holds_its_highest_count_for_a_window_after_the_last_excess() {
    let mut revision = Revision::steady("", "", 4);
    revision.pass(6, 80.0);
    assert_eq!(revision.decide(), 8);
    assert_eq!(revision.run(30, 40.0), 8);
    revision.pass(6, 160.0);
    assert_eq!(revision.decide(), 16);
    assert_eq!(revision.run(60, 40.0), 16);
    assert!(revision.reason.ends_with("held in panic mode"));
    assert_eq!([revision.run(2, 40.0), revision.run(2, 40.0)], [8, 4]);
}

#[test]
fn scale_down_waits_for_the_delay_and_scale_up_does_not() {
    let mut revision = Revision::steady("scale-down-delay=30s", "", 4);
    assert_eq!(revision.jump(50.0), 5);
    assert_eq!(revision.jump(30.0), 5);
    assert_eq!(revision.run(26, 30.0), 5);
    assert_eq!(revision.run(2, 30.0), 3);
}

#[test]
fn a_queue_counts_at_once() {
    for (annotations, container_concurrency, from, in_flight, queued, to) in [
        ("", 0, 0, 0, 1, 1),
        ("", 0, 0, 0, 95, 10),
        ("", 0, 4, 40, 1, 5),
        ("", 0, 4, 90, 0, 4),
        ("", 0, 4, 1, 1, 4),
        ("", 0, 20, u32::MAX, u32::MAX, MAX_PODS),
        ("activation-scale=3", 0, 0, 0, 1, 3),
        ("metric=rps", 0, 0, 0, 95, 1),
        ("metric=rps", 2, 1, 2, 5, 4),
    ] {
        let mut revision = Revision::steady(annotations, "", from);
        revision.observation.settings.container_concurrency = container_concurrency;
        assert_eq!(revision.queue(in_flight, queued), to, "{annotations} {from} {in_flight} {queued}");
    }
}

#[test]
fn a_burst_at_zero_gets_a_slot_for_every_request() {
    for (annotations, pods) in [("", 8), ("target-utilization-percentage=100", 5), ("metric=rps", 5)] {
        let mut revision = Revision::steady("", "", 0);
        revision.observation.settings = settings(annotations, "", 2);
        revision.pods_start = false;
        assert_eq!(revision.queue(0, 10), pods, "{annotations}");
    }
}

#[test]
fn one_request_at_zero_keeps_a_pod_for_little_more_than_the_window() {
    let mut revision = Revision::steady("window=6s", "", 0);
    assert_eq!(revision.queue(0, 1), 1);
    revision.pass(1, 0.5);
    assert_eq!(revision.decide(), 1);
    assert_eq!(revision.seconds_to_zero(), Some(6));
}

#[test]
fn a_count_raised_by_a_queue_outlasts_it() {
    for (annotations, held_seconds) in [("", 4), ("window=6s", 2)] {
        let mut revision = Revision::steady(annotations, "", 4);
        assert_eq!(revision.queue(40, 20), 6);
        assert_eq!(revision.reason, "20 queued and 40 in flight, target 10 a pod");
        assert_eq!(revision.run(held_seconds, 40.0), 6);
        assert_eq!(revision.run(2, 40.0), 4);
    }
}

#[test]
fn zero_stays_zero_and_asks_for_no_calls() {
    for mut revision in [Revision::fresh("", "", 0), Revision::steady("activation-scale=3", "", 0)] {
        assert_eq!((revision.decide(), revision.wake), (0, Wake::Idle));
        assert_eq!((revision.queue(1, 0), revision.wake), (1, Wake::Tick));
    }
}

#[test]
fn a_revision_with_no_load_rests_at_min_scale() {
    for annotations in ["", "scale-down-delay=30s", "scale-to-zero-pod-retention-period=30s"] {
        for min in [0, 1, 4] {
            let mut revision = Revision::steady(annotations, "", 8);
            revision.observation.bounds.min = min;
            assert_eq!((revision.run(200, 0.0), revision.wake), (min, Wake::Idle), "{annotations} {min}");
            let state = revision.observation.state.clone();
            assert_eq!((revision.run(4000, 0.0), revision.wake), (min, Wake::Idle), "{annotations} {min}");
            assert_eq!(revision.observation.state, state);
            assert_eq!((revision.run(6, 100.0), revision.wake), (10, Wake::Tick), "{annotations} {min}");
        }
    }
}

#[test]
fn a_resting_pod_goes_as_soon_as_min_scale_does() {
    let mut revision = Revision::steady("", "", 1);
    revision.observation.bounds.min = 1;
    revision.run(100, 0.0);
    revision.observation.bounds.min = 0;
    assert_eq!(revision.decide(), 0);
}

#[test]
fn resting_does_not_cut_the_retention_period_short() {
    let mut revision = Revision::steady("scale-to-zero-pod-retention-period=5m", "", 1);
    revision.observation.bounds.min = 1;
    revision.run(100, 0.0);
    revision.observation.bounds.min = 0;
    assert_eq!(revision.seconds_to_zero(), Some(260));
}

#[test]
fn the_silence_before_waking_does_not_dilute_the_average() {
    // The policy first sees: a waiting request, a pod that the host added, or only a sample.
    let wakings: [fn(&mut Revision); 3] =
        [|revision| _ = revision.queue(0, 1), |revision| revision.observation.pods.desired = 1, |_| ()];
    for wake in wakings {
        let mut revision = Revision::steady("panic-threshold-percentage=1000", "", 0);
        wake(&mut revision);
        assert_eq!(revision.run(2, 30.0), 3);
        assert_eq!(revision.reason, "concurrency 30 over 2s, target 10 a pod");
    }
}

#[test]
fn the_last_pod_goes_after_a_silent_window_and_the_delays() {
    for (annotations, seconds) in [
        ("", 60),
        ("window=6s", 6),
        ("metric-aggregation-algorithm=weighted-exponential", 60),
        ("scale-to-zero-pod-retention-period=30s", 90),
        ("scale-to-zero-pod-retention-period=30s scale-down-delay=10s", 98),
    ] {
        let mut revision = Revision::steady(annotations, "", 1);
        assert_eq!(revision.seconds_to_zero(), Some(seconds), "{annotations}");
        assert_eq!((revision.run(2, 0.0), revision.wake), (0, Wake::Idle));
    }
}

#[test]
fn a_request_restarts_the_retention_period() {
    let mut revision = Revision::steady("scale-to-zero-pod-retention-period=30s", "", 1);
    revision.run(80, 0.0);
    revision.run(2, 1.0);
    assert_eq!(revision.seconds_to_zero(), Some(90));
}

#[test]
fn a_long_request_keeps_the_last_pod_under_rps() {
    let mut revision = Revision::steady("metric=rps", "", 1);
    revision.observation.in_flight = 1;
    assert_eq!(revision.seconds_to_zero(), None);
}

#[test]
fn a_slow_pod_gets_a_whole_window_once_ready() {
    let mut revision = Revision::steady("", "", 0);
    revision.pods_start = false;
    revision.queue(0, 1);
    assert_eq!(revision.run(200, 0.0), 1);
    revision.observation.pods.ready = 1;
    revision.decide();
    assert_eq!(revision.seconds_to_zero(), Some(60));
}

#[test]
fn an_unreachable_revision_does_not_wait_for_its_pod() {
    let mut revision = Revision::steady("", "", 0);
    revision.pods_start = false;
    revision.queue(0, 1);
    revision.observation.reachable = false;
    assert!(revision.seconds_to_zero().is_some());
}

#[test]
fn a_restart_does_not_scale_down_for_a_window() {
    for (ready, desired, history, state) in [
        (1, 1, 0, ""),
        (8, 8, 0, ""),
        (0, 8, 0, ""),
        (1, 1, 60, ""),
        (0, 1, 60, ""),
        (1, 8, 60, ""),
        (8, 8, 60, ""),
        (8, 8, 60, "another policy's"),
    ] {
        let mut revision = Revision::fresh("", "", desired);
        revision.observation.pods.ready = ready;
        revision.observation.state = state.into();
        revision.pass(history, 0.0);
        assert_eq!(revision.decide(), desired);
        assert_eq!(revision.run(58, 0.0), desired, "{ready} {desired} {history}");
        assert!(revision.seconds_to_zero().is_some_and(|seconds| seconds <= 12));
    }
}

#[test]
fn lost_history_stops_scale_down_only() {
    let mut revision = Revision::steady("", "", 8);
    revision.observation.history.clear();
    assert_eq!(revision.run(2, 0.0), 8);
    assert_eq!(revision.run(2, 200.0), 10);
}

#[test]
fn a_clock_that_steps_back_holds_pods_for_a_bounded_time() {
    for step_ms in [1, 50_000, 86_400_000] {
        let mut revision = Revision::steady("", "", 4);
        revision.queue(40, 40);
        revision.observation.now_ms -= step_ms;
        assert_eq!(revision.decide(), 8);
        assert!(revision.seconds_to_zero().is_some_and(|seconds| seconds <= 120), "{step_ms}");
    }
}
