//! Plays traffic a second at a time, and calls the policy only when the host would.

mod cost;

use ebb_sdk::autoscaler::{Sample, Scale, Settings, configure};

use super::*;

const SILENCE: Sample = Sample { concurrency: 0.0, requests: 0.0 };

struct Revision<P = Predictive> {
    policy: P,
    observation: Observation,
    wake: Wake,
    /// How long the present pods have existed.
    age_seconds: u32,
    pod_seconds: u32,
    calls: u32,
}

impl Revision {
    fn new(parameters: &[(&str, &str)], startup_seconds: u32) -> Self {
        Self::with_settings(&Settings::with(parameters), startup_seconds)
    }
}

impl<P: Policy> Revision<P> {
    fn with_settings(settings: &Settings, startup_seconds: u32) -> Self {
        let policy: P = configure(settings).unwrap();
        let history = vec![SILENCE; policy.needs().history_seconds as usize];
        let mut observation = Observation { now_ms: 1_800_000_000_000, history, ..Observation::default() };
        observation.pods.startup_ms = Some(startup_seconds * 1000);
        Self { policy, observation, wake: Wake::Tick, age_seconds: 0, pod_seconds: 0, calls: 0 }
    }

    fn decide(&mut self) -> u32 {
        let decision = self.policy.decide(&self.observation).unwrap();
        let Scale::Pods(pods) = decision.scale else { panic!("it never delegates") };
        (self.observation.state, self.wake, self.observation.pods.desired) = (decision.state, decision.wake, pods);
        self.calls += 1;
        pods
    }

    fn second(&mut self, concurrency: f32) {
        let Observation { now_ms, history, pods, .. } = &mut self.observation;
        *now_ms += 1000;
        history.remove(0);
        history.push(Sample { concurrency, requests: concurrency });
        self.age_seconds = if pods.desired > 0 { self.age_seconds + 1 } else { 0 };
        self.pod_seconds += pods.desired;
        let ready = if self.age_seconds * 1000 >= pods.startup_ms.unwrap() { pods.desired } else { 0 };
        let is_due = match self.wake {
            Wake::Tick => true,
            Wake::At(time_ms) => time_ms <= *now_ms,
            Wake::Idle => false,
        };
        if std::mem::replace(&mut pods.ready, ready) != ready || is_due || concurrency > 0.0 {
            self.decide();
        }
    }

    fn wait(&mut self, seconds: u32) {
        (0..seconds).for_each(|_| self.second(0.0));
    }

    /// Makes a request after each gap, and returns the cold starts and the pod-seconds for each request.
    fn play(&mut self, gaps: &[u32], rounds: usize) -> (u32, u32) {
        let (mut cold_starts, before) = (0, self.pod_seconds);
        for gap in gaps.repeat(rounds) {
            self.wait(gap);
            cold_starts += u32::from(self.observation.pods.ready == 0);
            self.second(1.0);
        }
        (cold_starts, (self.pod_seconds - before) / (gaps.len() * rounds) as u32)
    }
}

#[test]
fn warms_ahead_of_regular_requests_and_lets_go_between_them() {
    for (gaps, startup, most_pod_seconds) in [
        (&[299][..], 1, 60),
        (&[290, 308, 299], 1, 70),
        (&[899], 1, 70),
        (&[899], 20, 90),
        (&[3599], 1, 70),
        (&[20, 20, 600], 1, 60),
    ] {
        let mut revision = Revision::new(&[], startup);
        revision.play(gaps, 12);
        let (cold_starts, pod_seconds) = revision.play(gaps, 10);
        assert!(cold_starts == 0 && pod_seconds <= most_pod_seconds, "{gaps:?}: {cold_starts}, {pod_seconds}");
    }
}

#[test]
fn a_timer_that_drifts_into_another_minute_is_missed_once() {
    let (mut revision, gaps) = (Revision::new(&[], 1), [290, 305, 298]);
    revision.play(&gaps, 12);
    let (cold_starts, pod_seconds) = revision.play(&gaps, 15);
    assert!(cold_starts <= 1 && pod_seconds <= 60, "{cold_starts}, {pod_seconds}");
}

#[test]
fn foresees_a_job_that_comes_at_any_time_within_its_minute() {
    for period in [60, 300, 3600] {
        let delays = [0, 50, 10, 35, 58, 3, 44, 20, 0];
        let gaps = Vec::from_iter(delays.windows(2).map(|pair| period - 1 + pair[1] - pair[0]));
        let mut revision = Revision::new(&[], 1);
        revision.second(1.0);
        revision.play(&gaps, 2);
        let (cold_starts, pod_seconds) = revision.play(&gaps, 1);
        assert!(cold_starts == 0 && pod_seconds < 60, "{period}: {cold_starts}, {pod_seconds}");
    }
}

#[test]
fn lets_go_when_a_burst_has_run_its_usual_course() {
    let mut revision = Revision::new(&[], 1);
    revision.play(&[80, 20_000], 12);
    assert_eq!(revision.play(&[80], 1).0, 0);
    revision.wait(80);
    assert_eq!(revision.observation.pods.desired, 0);
}

#[test]
fn lets_go_sooner_than_kpa_where_nothing_is_regular() {
    let mut revision = Revision::new(&[("cold-start-cost", "200s")], 1);
    revision.play(&[20_000, 15_000, 31_000, 18_000], 4);
    let (cold_starts, pod_seconds) = revision.play(&[17_000], 1);
    assert!(cold_starts == 1 && pod_seconds < 10, "{pod_seconds}");
}

#[test]
fn a_dearer_cold_start_keeps_a_pod_for_longer() {
    for (cost, cold_starts) in [("20s", 2), ("3m", 2), ("20m", 1)] {
        assert_eq!(Revision::new(&[("cold-start-cost", cost)], 1).play(&[400], 2).0, cold_starts, "{cost}");
    }
}

#[test]
fn follows_a_change_of_rhythm() {
    let mut revision = Revision::new(&[], 1);
    revision.play(&[299], 100);
    revision.play(&[1199], 5);
    assert_eq!(revision.play(&[1199], 5).0, 0);
    revision.play(&[1199], 100);
    assert!(revision.play(&[1199], 5).1 <= 80, "the old window is still kept");
}

#[test]
fn a_revision_that_falls_silent_costs_no_calls_and_no_writes() {
    let mut revision = Revision::new(&[], 1);
    revision.play(&[299], 20);
    let calls = revision.calls;
    revision.wait(5000);
    assert!(revision.calls - calls < 40, "{}", revision.calls - calls);
    let state = revision.observation.state.clone();
    revision.wait(100_000);
    assert_eq!((revision.decide(), revision.wake), (0, Wake::Idle));
    assert_eq!(revision.observation.state, state);
}

#[test]
fn load_gets_the_pods_that_kpa_gives_it() {
    let mut revision = Revision::new(&[], 1);
    (0..100).for_each(|_| revision.second(350.0));
    assert_eq!(revision.observation.pods.desired, 5);
    revision.wait(300);
    assert_eq!(revision.observation.pods.desired, 0);
}

#[test]
fn an_unreachable_revision_is_not_warmed() {
    let mut revision = Revision::new(&[], 1);
    revision.play(&[299], 20);
    revision.observation.reachable = false;
    revision.wait(100);
    assert_eq!((revision.observation.pods.desired, revision.wake), (0, Wake::Idle));
}

#[test]
fn a_restarted_host_keeps_the_pod_until_it_has_seen_the_load() {
    let mut revision = Revision::new(&[], 1);
    (0..100).for_each(|_| revision.second(1.0));
    revision.observation.now_ms += 600_000;
    revision.observation.history.clear();
    assert_eq!((revision.decide(), revision.wake), (1, Wake::Tick));
}

#[test]
fn damaged_state_and_a_clock_that_steps_back_do_no_harm() {
    let mut revision = Revision::new(&[], 1);
    revision.play(&[30, 299], 5);
    let state = revision.observation.state.clone();
    for index in 0..state.len() {
        let damaged = [&state[..index], &[0xff], &state[index + 1..]].concat();
        for state in [state[..index].to_vec(), damaged] {
            revision.observation.state = state;
            revision.observation.now_ms -= 1000;
            assert!(revision.decide() >= 1, "byte {index}");
        }
    }
}

#[test]
fn the_state_stays_small() {
    let mut state = State::default();
    // The first gaps would overflow their cell.
    for seconds in [5; 5000].into_iter().chain((5..15_000).step_by(3)) {
        [0, 10, 40, 100].into_iter().for_each(|burst_seconds| state.forecast.gaps.record(seconds, burst_seconds, 0));
    }
    (0..2000).for_each(|minute| state.forecast.minutes.record(&[Sample { requests: 1.0, ..SILENCE }], minute * 60 + 1));
    assert!((4400..5120).contains(&state.encode(&[]).len()));
}

#[test]
fn a_state_with_only_gaps_opens_whole() {
    // The first release wrote this after eight requests, five minutes apart.
    const STORED: &[u8] = &[
        112, 114, 100, 49, 52, 218, 73, 107, 0, 0, 0, 0, 53, 218, 73, 107, 0, 0, 0, 0, 45, 211, 73, 107, 0, 0, 0, 0, 1,
        0, 0, 34, 112, 0, 107, 112, 97, 49, 216, 102, 124, 24, 163, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 232, 83, 92,
        24, 163, 1, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 216, 102, 124, 24, 163, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0,
    ];
    let (state, kpa) = State::decode(STORED);
    assert!(kpa.starts_with(b"kpa1"));
    let again = state.encode(kpa);
    assert!(again.starts_with(&STORED[..STORED.len() - kpa.len()]) && again.ends_with(kpa));

    for parameters in [&[][..], &[("cold-start-cost", "200s")]] {
        let mut revision = Revision::new(parameters, 1);
        revision.observation.now_ms = 1_800_002_101_000;
        revision.observation.pods.desired = 1;
        revision.observation.history.push(Sample { concurrency: 1.0, requests: 1.0 });
        revision.observation.state = STORED.into();
        revision.decide();
        assert_eq!(revision.play(&[299], 3).0, 0, "{parameters:?}");
    }
}
