//! Plays one revision's requests, and calls its policy whenever the controller would.

mod meter;
mod pods;
mod processor;
mod results;
mod source;
mod usage;

use std::{collections::VecDeque, sync::Arc};

use ebb_policy::{Constraints, Session, WAKE_BURST};
use ebb_sandbox::{
    autoscaler::{self, Observation, Policy, Scale},
    capture,
};
use fastrand::Rng;
use jiff::Timestamp;

use self::{
    meter::Meter,
    pods::{Pods, Response},
    results::Results,
    source::RevisionSource,
    usage::UsageMeter,
};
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
    let mut requests = revision.requests(&mut replay.random, None);
    if let Some(request_time) = &scenario.workload.request_time {
        // The scenario's seed differs between the draws of the arrivals, and each request keeps its time in all.
        let mut random = random_for(!scenario.workload.seed, index);
        requests.iter_mut().for_each(|request| request.duration = request_time.draw(&mut random));
    }
    let mut requests = requests.into_iter().peekable();
    loop {
        let end = (replay.now < scenario.length).then_some(scenario.length);
        if end.is_none() && replay.load() == 0 {
            return Ok(replay.results.into_stats());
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
                return Ok(replay.results.into_stats());
            }
        }
    }
}

fn random_for(seed: u64, revision: usize) -> Rng {
    Rng::with_seed(Rng::with_seed(seed).u64(..) ^ revision as u64).fork()
}

struct Replay<'a> {
    scenario: &'a Scenario<'a>,
    candidate: &'a Candidate,
    policy: Arc<Policy>,
    name: &'a str,
    random: Rng,
    now: u64,
    next_call: Option<u64>,
    pods: Pods,
    queue: VecDeque<Request>,
    meter: Meter,
    /// Present once the policy has read what its pods use.
    usage: Option<UsageMeter>,
    /// When the policy last ended a standby, and the highest load since.
    last_wake: Option<(u64, u32)>,
    session: Session,
    /// Kept for its settings, which every call would otherwise copy.
    observation: Observation,
    results: Results,
}

impl<'a> Replay<'a> {
    /// The revision has long been idle.
    fn new(scenario: &'a Scenario, candidate: &'a Candidate, index: usize) -> Self {
        let (workload, bounds) = (scenario.workload, &candidate.bounds);
        let pods =
            Pods::new(bounds.min, micros(workload.startup_time), workload.container_concurrency, candidate.standby)
                .with_processor(workload.cpu_share.unwrap_or(0.0), workload.pod_cpu);
        let name = &scenario.trace.revisions[index].name;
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
            policy: match candidate.shares_instance {
                true => Arc::new(candidate.policy.sharing_an_instance()),
                false => candidate.policy.clone(),
            },
            name,
            random: random_for(scenario.seed, index),
            now: 0,
            next_call: Some(0),
            pods,
            queue: VecDeque::new(),
            meter: Meter::default(),
            usage: None,
            last_wake: None,
            session: Session::default(),
            observation,
            results: Results::new(
                scenario.length,
                candidate.target,
                RevisionSource::new(name, usage::unmeasured(workload)),
            ),
        }
    }

    fn load(&self) -> u32 {
        self.pods.in_flight() + self.queue.len() as u32
    }

    /// Moves the clock to the next event, and handles every kind of event except arrivals and decisions.
    fn advance(&mut self, time: u64) {
        let load = self.load();
        self.results.stats.accumulate(self.now, time, load, self.pods.running(), self.pods.asleep());
        self.meter.accumulate(time - self.now, load);
        if let Some(usage) = &mut self.usage {
            usage.advance(time, &self.pods);
        }
        self.now = time;

        let mut calls_policy = self.pods.advance(time, |response| self.results.record(time, response));
        while let Some(request) = self.queue.pop_front_if(|request| time - request.arrival > REQUEST_TIMEOUT) {
            self.fail(request);
        }
        while let Some(request) = self.queue.front().copied() {
            if !self.pods.assign(request, time, &mut self.random) {
                break;
            }
            self.queue.pop_front();
        }
        if self.meter.next_report() == Some(time) {
            calls_policy |= self.meter.report(self.pods.in_flight(), self.queue.len() as u32);
        }
        if calls_policy {
            self.next_call = Some(time);
        }
    }

    fn admit(&mut self, request: Request) {
        self.results.stats.requests += 1;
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
            let slice = self.results.stats.slice_at(self.now);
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
        self.results.record(self.now, Response { arrival: request.arrival, start: None, has_failed: true });
    }

    /// Returns what the policy printed.
    fn decide(&mut self) -> anyhow::Result<String> {
        let Self { scenario, candidate, name, now, .. } = *self;
        let (clock, pods) = (scenario.clock(now), self.pods.observe());
        (self.observation.now_ms, self.observation.pods) = (clock.as_millisecond().unsigned_abs(), pods);
        let (was_in_standby, mut metric_change) = (self.pods.is_in_standby(), None);
        let is_waking = was_in_standby || self.has_just_woken();
        let source = &self.results.source;
        source.set_time(now);
        if let Some(usage) = &self.usage {
            source.set_usage(usage.read(now, &self.pods, name, scenario.workload));
        }
        let (recommendation, printed) = capture(|| {
            self.session.recommend_or_fall_back(Ok(&self.policy), &scenario.kpa, &mut self.observation, |needs| {
                let given = if needs.queries.is_empty() { &[][..] } else { &scenario.workload.metric };
                metric_change = metrics::next_change(given, now);
                let results = metrics::results(given, &needs.queries, now)?;
                let readings = self.meter.read(now, needs.history_seconds, results, source.clone());
                Ok(if is_waking { readings.during_wake() } else { readings })
            })
        });
        if self.usage.is_none() && source.has_read_usage() && scenario.workload.has_usage() {
            self.usage = Some(UsageMeter::new(now, &self.pods));
        }
        self.results.stats.calls += 1;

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
