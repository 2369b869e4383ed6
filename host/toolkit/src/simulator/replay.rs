//! Plays one revision's requests, and calls its policy whenever the controller would.

mod meter;
mod pods;
mod source;

use std::{collections::VecDeque, sync::Arc};

use ebb_policy::{Constraints, Session, WAKE_BURST};
use ebb_sandbox::{
    autoscaler::{self, Observation, Policy, Scale},
    capture,
};
use fastrand::Rng;
use jiff::Timestamp;

use self::{meter::Meter, pods::Pods, source::RevisionSource};
use super::{
    candidate::Candidate,
    diagnostics::with_printed,
    metrics,
    stats::Stats,
    trace::{Request, Trace},
    units::{SECOND, micros},
    workload::Workload,
};

/// A Monday.
const DEFAULT_START: Timestamp = Timestamp::constant(1_704_067_200, 0);

// The proxy's limit, and a revision's default timeout.
const MAX_QUEUE: usize = 10_000;
const REQUEST_TIMEOUT: u64 = 300 * SECOND;

/// How long the controller takes to see the pods that it has added or removed.
const WATCH_DELAY: u64 = SECOND / 20;

/// What all replays of a run have in common.
#[derive(Clone)]
pub struct Scenario<'a> {
    pub workload: &'a Workload,
    pub trace: &'a Trace,
    pub start: Timestamp,
    /// Includes `--tail`.
    pub length: u64,
    pub seed: u64,
    kpa: Arc<Policy>,
}

pub trait ReplayObserver {
    /// Returns whether to go on.
    fn on_progress(&mut self, time: u64) -> bool;
    fn on_print(&mut self, line: String);
}

impl<'a> Scenario<'a> {
    pub fn new(workload: &'a Workload, trace: &'a Trace, kpa: Arc<Policy>) -> Self {
        let start = workload.start.or(trace.start).unwrap_or(DEFAULT_START);
        Self { workload, trace, start, length: trace.length + micros(workload.tail), seed: workload.seed, kpa }
    }

    pub fn clock(&self, time: u64) -> Timestamp {
        Timestamp::from_millisecond(self.start.as_millisecond() + (time / 1000).cast_signed()).unwrap_or(Timestamp::MAX)
    }
}

/// Makes the first call of a replay, and no more.
pub fn check_first_call(scenario: &Scenario, candidate: &Candidate) -> anyhow::Result<()> {
    Replay::new(scenario, candidate, 0).decide().map(drop)
}

/// Lasts until the end of the trace, and then until its requests are over.
pub fn revision(
    scenario: &Scenario,
    candidate: &Candidate,
    index: usize,
    observer: &mut impl ReplayObserver,
) -> anyhow::Result<Stats> {
    let mut replay = Replay::new(scenario, candidate, index);
    let revision = &scenario.trace.revisions[index];
    let requests = revision.requests(&mut replay.random, scenario.workload.request_time.map(micros));
    let mut requests = requests.into_iter().peekable();
    loop {
        let end = (replay.now < scenario.length).then_some(scenario.length);
        if end.is_none() && replay.load() == 0 {
            return Ok(replay.stats);
        }
        let arrival = requests.peek().map(|request| request.arrival);
        let events = [arrival, replay.pods.next_event(), replay.meter.next_report(), replay.next_call, end];
        replay.advance(events.into_iter().flatten().min().unwrap_or(replay.now));
        while let Some(request) = requests.next_if(|request| request.arrival <= replay.now) {
            replay.admit(request);
        }
        if replay.next_call.is_some_and(|time| time <= replay.now) {
            for line in replay.decide()?.lines() {
                observer.on_print(format!(
                    "[{} {:.24} {:.3}] {line}",
                    candidate.label,
                    revision.name,
                    scenario.clock(replay.now)
                ));
            }
            if !observer.on_progress(replay.now.min(scenario.length)) {
                return Ok(replay.stats);
            }
        }
    }
}

struct Replay<'a> {
    scenario: &'a Scenario<'a>,
    candidate: &'a Candidate,
    name: &'a str,
    random: Rng,
    now: u64,
    next_call: Option<u64>,
    pods: Pods,
    queue: VecDeque<Request>,
    meter: Meter,
    source: Arc<RevisionSource>,
    /// When the policy last ended a standby, and the highest load since.
    last_wake: Option<(u64, u32)>,
    session: Session,
    /// Kept for its settings, which every call would otherwise copy.
    observation: Observation,
    stats: Stats,
}

impl<'a> Replay<'a> {
    /// The revision has long been idle.
    fn new(scenario: &'a Scenario, candidate: &'a Candidate, index: usize) -> Self {
        let (workload, bounds) = (scenario.workload, &candidate.bounds);
        let pods =
            Pods::new(bounds.min, micros(workload.startup_time), workload.container_concurrency, candidate.standby);
        let observation = Observation {
            now_ms: 0,
            settings: candidate.settings.clone(),
            history: Vec::new(),
            in_flight: 0,
            queued: 0,
            pods: pods.observe(),
            bounds: autoscaler::Bounds { min: bounds.min, max: bounds.max },
            reachable: true,
            metrics: Vec::new(),
            state: Vec::new(),
        };
        Self {
            scenario,
            candidate,
            name: &scenario.trace.revisions[index].name,
            random: Rng::with_seed(Rng::with_seed(scenario.seed).u64(..) ^ index as u64).fork(),
            now: 0,
            next_call: Some(0),
            pods,
            queue: VecDeque::new(),
            meter: Meter::default(),
            source: Arc::new(RevisionSource::new(&scenario.trace.revisions[index].name)),
            last_wake: None,
            session: Session::default(),
            observation,
            stats: Stats::new(scenario.length),
        }
    }

    fn load(&self) -> u32 {
        self.pods.in_flight() + self.queue.len() as u32
    }

    /// Moves the clock to the next event, and handles every kind of event except arrivals and decisions.
    fn advance(&mut self, time: u64) {
        self.stats.accumulate(self.now, time, self.load(), self.pods.running(), self.pods.asleep());
        self.meter.accumulate(time - self.now, self.load());
        self.now = time;

        let mut calls_policy = self.pods.advance(time, |arrival, start| {
            self.stats.slice_at(time).latencies.record(Some(time - arrival));
            self.source.record_response(time, start - arrival, Some(time - start));
        });
        while let Some(request) = self.queue.pop_front_if(|request| time - request.arrival > REQUEST_TIMEOUT) {
            self.fail(request);
        }
        while let Some(request) = self.queue.front().copied() {
            if !self.pods.assign(request, time, &mut self.random) {
                break;
            }
            self.queue.pop_front();
            self.stats.waits.push((time - request.arrival) as u32);
        }
        if self.meter.next_report() == Some(time) {
            calls_policy |= self.meter.report(self.pods.in_flight(), self.queue.len() as u32);
        }
        if calls_policy {
            self.next_call = Some(time);
        }
    }

    fn admit(&mut self, request: Request) {
        self.stats.requests += 1;
        self.meter.count_arrival(self.now);
        if !self.queue.is_empty() || !self.pods.assign(request, self.now, &mut self.random) {
            self.enqueue(request);
        }
        let (load, is_burst) = (self.load(), self.has_just_woken());
        if let Some((_, peak)) = self.last_wake.as_mut().filter(|(_, peak)| is_burst && *peak < load) {
            *peak = load;
            self.meter.note_peak(self.pods.in_flight(), self.queue.len() as u32);
            self.next_call = Some(self.now);
        }
    }

    fn has_just_woken(&self) -> bool {
        self.last_wake.is_some_and(|(time, _)| self.now - time < micros(WAKE_BURST))
    }

    fn enqueue(&mut self, request: Request) {
        if self.queue.is_empty() {
            let slice = self.stats.slice_at(self.now);
            slice.wakes += u64::from(self.pods.needs_wake());
            slice.cold_starts += u64::from(self.pods.observe().ready == 0 && !self.pods.is_in_standby());
        }
        if self.queue.len() >= MAX_QUEUE {
            return self.fail(request);
        }
        self.queue.push_back(request);
        if self.meter.note_queue(self.pods.in_flight(), self.queue.len() as u32) {
            self.next_call = Some(self.now);
        }
    }

    fn fail(&mut self, request: Request) {
        self.stats.failed += 1;
        self.stats.slice_at(self.now).latencies.record(None);
        self.source.record_response(self.now, self.now - request.arrival, None);
    }

    /// Returns what the policy printed.
    fn decide(&mut self) -> anyhow::Result<String> {
        let Self { scenario, candidate, name, now, .. } = *self;
        let (clock, pods) = (scenario.clock(now), self.pods.observe());
        (self.observation.now_ms, self.observation.pods) = (clock.as_millisecond().unsigned_abs(), pods);
        let (was_in_standby, mut metric_change) = (self.pods.is_in_standby(), None);
        let is_waking = was_in_standby || self.has_just_woken();
        self.source.set_time(now);
        let (recommendation, printed) = capture(|| {
            self.session.recommend_or_fall_back(Ok(&candidate.policy), &scenario.kpa, &mut self.observation, |needs| {
                let given = if needs.queries.is_empty() { &[][..] } else { &scenario.workload.metric };
                metric_change = metrics::next_change(given, now);
                let results = metrics::results(given, &needs.queries, now)?;
                let readings = self.meter.read(now, needs.history_seconds, results, self.source.clone());
                Ok(if is_waking { readings.during_wake() } else { readings })
            })
        });
        self.stats.calls += 1;

        let label = &candidate.label;
        let wanted = match (recommendation.failure, recommendation.scale) {
            (None, Scale::Pods(wanted)) => wanted,
            (None, Scale::Delegate(_)) => {
                anyhow::bail!("{label} hands revisions to a HorizontalPodAutoscaler, which cannot be simulated")
            }
            (Some(cause), _) => {
                return Err(with_printed(format!("{label} failed on {name:.64} at {clock}: {cause}"), &printed));
            }
        };
        let has_requests = self.observation.in_flight > 0 || self.observation.queued > 0;
        let constraints = Constraints::of_healthy(candidate.bounds.clone(), pods.desired, pods.ready, has_requests);
        let (count, _) = constraints.limit(wanted);
        self.pods.resize(count, now);
        if was_in_standby && count > 0 {
            self.last_wake = Some((now, self.load()));
        }
        let wake = constraints.next_call(wanted, recommendation.wake).map(|wait| now.saturating_add(micros(wait)));
        self.next_call =
            [wake, metric_change, (count != pods.desired).then_some(now + WATCH_DELAY)].into_iter().flatten().min();
        Ok(printed)
    }
}
