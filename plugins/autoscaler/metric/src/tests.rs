use ebb_sdk::autoscaler::{Query, Sample, Scale, Settings, Wake, configure};

use super::*;

struct Revision {
    policy: Metric,
    observation: Observation,
    wake: Wake,
}

impl Revision {
    fn new() -> Self {
        let settings = Settings::with(&[("query", "sum(jobs)"), ("per-pod", "10"), ("cool-down", "5m")]);
        let history = vec![Sample { concurrency: 0.0, requests: 0.0 }; 60];
        let observation = Observation { now_ms: 1_800_000_000_000, history, ..Observation::default() };
        Self { policy: configure(&settings).unwrap(), observation, wake: Wake::Tick }
    }

    /// Decides now and at every tick, with pods that start at once, and returns the last count.
    fn run(&mut self, seconds: u64, value: Option<f64>) -> u32 {
        self.observation.metrics = Vec::from_iter(value.map(|value| (QUERY.into(), value)));
        for tick in 0..=seconds / 2 {
            self.observation.now_ms += tick.min(1) * 2000;
            let decision = self.policy.decide(&self.observation).unwrap();
            let Scale::Pods(pods) = decision.scale else { panic!("it never delegates") };
            (self.observation.pods.desired, self.observation.pods.ready) = (pods, pods);
            (self.observation.state, self.wake) = (decision.state, decision.wake);
        }
        self.observation.pods.desired
    }
}

#[test]
fn asks_for_its_query() {
    let query = Query { name: QUERY.into(), endpoint: "default".into(), expression: "sum(jobs)".into() };
    assert_eq!(Revision::new().policy.needs(), Needs { history_seconds: 60, queries: vec![query] });
}

#[test]
fn divides_the_metric_among_pods() {
    for (value, pods) in [(-1.0, 0), (0.0, 0), (1e-30, 1), (10.0, 1), (10.1, 2), (95.0, 10), (1e300, MAX_PODS)] {
        assert_eq!(Revision::new().run(0, Some(value)), pods, "{value}");
    }
}

#[test]
fn the_last_pod_goes_after_the_cool_down() {
    let mut revision = Revision::new();
    assert_eq!(revision.run(100, Some(80.0)), 8);
    let end_ms = revision.observation.now_ms + 300_000;
    assert_eq!((revision.run(298, Some(0.0)), revision.wake), (1, Wake::At(end_ms)));
    assert_eq!(revision.run(2, Some(0.0)), 0);
    assert_eq!((revision.run(2, Some(0.0)), revision.wake), (0, Wake::Idle));
}

#[test]
fn new_work_restarts_the_cool_down() {
    let mut revision = Revision::new();
    let counts = [(10, 5.0), (200, 0.0), (0, 5.0), (298, 0.0), (2, 0.0)];
    assert_eq!(counts.map(|(seconds, value)| revision.run(seconds, Some(value))), [1, 1, 1, 1, 0]);
}

#[test]
fn an_absent_metric_holds_the_count() {
    for (value, pods) in [(0.0, 0), (40.0, 4)] {
        for absent in [None, Some(f64::NAN)] {
            let mut revision = Revision::new();
            revision.run(10, Some(value));
            assert_eq!((revision.run(1000, absent), revision.wake), (pods, Wake::Idle));
        }
    }
}

#[test]
fn a_steady_metric_costs_no_calls_and_no_writes() {
    let mut revision = Revision::new();
    revision.run(100, Some(40.0));
    let state = revision.observation.state.clone();
    assert_eq!((revision.run(100, Some(40.0)), revision.wake), (4, Wake::Idle));
    assert_eq!(revision.observation.state, state);
}

#[test]
fn requests_get_their_pods_whatever_the_metric() {
    for value in [None, Some(0.0), Some(10.0)] {
        let mut revision = Revision::new();
        revision.observation.history.fill(Sample { concurrency: 210.0, requests: 210.0 });
        assert_eq!((revision.run(10, value), revision.wake), (3, Wake::Tick));
    }
}

#[test]
fn an_unreachable_revision_ignores_the_metric() {
    let mut revision = Revision::new();
    revision.run(100, Some(40.0));
    revision.observation.reachable = false;
    assert_eq!(revision.run(0, Some(40.0)), 0);
}

#[test]
fn foreign_state_is_no_state() {
    for state in [&b"met1"[..], b"met1\x02\xff", b"another policy's state"] {
        let mut revision = Revision::new();
        revision.observation.state = state.into();
        assert_eq!(revision.run(0, Some(0.0)), 0);
    }
}

#[test]
fn reports_every_fault() {
    let faults = configure::<Metric>(&Settings::with(&[("per-pod", "0"), ("cooldown", "1m")])).err().unwrap();
    let names = Vec::from_iter(faults.iter().map(|fault| fault.key.trim_start_matches("autoscaling.ebb.dev/")));
    assert_eq!(names, ["query", "per-pod", "cooldown"]);
}
