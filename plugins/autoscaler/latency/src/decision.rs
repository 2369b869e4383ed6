//! From an observation and the last state to a count.

use ebb_sdk::autoscaler::{Decision, Observation, Responses, Wake};

use crate::{
    app::{App, count_late},
    capacity::Capacity,
    config::{ALLOWED_LATE, Config},
    demand::{self, Demand},
    health::Health,
    idle::linger_seconds,
    reason::{Basis, describe_app},
    reserve::Reserve,
    state::State,
    surge::{Backlog, Surge},
    trial::{ENOUGH_RESPONSES, Timing},
};

/// The most that the host accepts from a policy.
const MAX_PODS: u32 = 10_000;

/// The furthest that the host looks back for responses.
const MAX_RESPONSE_SECONDS: f64 = 300.0;

/// How often the measurements are taken in, and the reserve is chosen.
const REVIEW_SECONDS: u64 = 10;

/// How long a count that this policy did not choose is kept.
const INHERITANCE_MS: u64 = 60_000;

/// In seconds, until a pod's start has been seen.
const ASSUMED_STARTUP: f64 = 5.0;

pub fn decide(config: &Config, observation: &Observation) -> Result<Decision, String> {
    let mut scaler = Scaler::resume(config, observation);
    let Timing { startup, settled, window } = scaler.timing;
    let recent = observation.responses(window as u32);
    let health = Health::of(observation, &recent, config.target, settled >= window);
    let silent_since_ms = scaler.state.idle.observe(observation, &recent, startup, config.idle_timeout_ms);
    scaler.run_trials(&health);
    scaler.note_full_pods(&recent, &health);
    scaler.review(&recent, &health);

    let capacity = scaler.capacity();
    let mut choice = scaler.for_load(&capacity, &health);
    let wake = scaler.keep_idle_pods(&mut choice, &capacity, silent_since_ms);

    let State { app, trials, .. } = &scaler.state;
    let fault = describe_app(&health, app.is_too_slow() && silent_since_ms.is_none(), trials.failure, config.target);
    let basis = choice.basis.describe(config.target);
    let reason = fault.map_or(basis.clone(), |fault| format!("{fault}; {basis}"));
    Ok(Decision::pods(choice.pods.min(MAX_PODS), reason).with_state(scaler.state.encode()?).with_wake(wake))
}

struct Choice {
    pods: u32,
    basis: Basis,
}

impl Choice {
    fn raise(&mut self, pods: u32, basis: Basis) {
        if pods > self.pods {
            *self = Self { pods, basis };
        }
    }
}

struct Scaler<'a> {
    config: &'a Config,
    observation: &'a Observation,
    state: State,
    timing: Timing,
}

impl<'a> Scaler<'a> {
    fn resume(config: &'a Config, observation: &'a Observation) -> Self {
        let Observation { now_ms, pods, .. } = *observation;
        // A clock that stepped back a little is waited out. After a long step, starting afresh is quicker.
        let is_usable = |state: &State| state.target == config.target && state.reviewed_ms < now_ms + INHERITANCE_MS;
        let mut state = State::decode(&observation.state).filter(is_usable).unwrap_or_else(|| State {
            target: config.target,
            reviewed_ms: now_ms,
            inherited: Some((pods.desired, now_ms + INHERITANCE_MS)),
            reserve: Reserve { pods: pods.desired.min(1), hold_seconds: 0 },
            ..State::default()
        });
        if std::mem::replace(&mut state.ready, pods.ready) < pods.ready {
            state.grown_ms = now_ms;
        }
        let timing = Timing {
            startup: pods.startup_ms.map_or(ASSUMED_STARTUP, |startup_ms| f64::from(startup_ms) / 1000.0),
            settled: now_ms.saturating_sub(state.grown_ms) as f64 / 1000.0,
            window: (2.0 * config.target)
                .max(f64::from(state.latest_median).min(60.0))
                .ceil()
                .clamp(4.0, MAX_RESPONSE_SECONDS),
        };
        Self { config, observation, state, timing }
    }

    fn capacity(&self) -> Capacity {
        let State { app, budget, trials, .. } = &self.state;
        let Config { target, aim, .. } = *self.config;
        let risk = if app.is_too_slow() { aim } else { budget.risk(aim, app.late_share()) };
        Capacity::new(app, target, risk, self.observation.settings.container_concurrency, trials.rate_limit)
    }

    fn run_trials(&mut self, health: &Health) {
        let (observation, timing, target) = (self.observation, &self.timing, self.config.target);
        let State { app, trials, .. } = &mut self.state;
        if let Some(seconds) = trials.conclude(observation, timing, target) {
            let times = observation.responses(seconds).app;
            if !times.buckets.is_empty() {
                *app = App::default();
                app.add(&times, target);
            }
        }
        trials.consider(observation, timing, health, app.is_too_slow(), target);
    }

    /// Takes in the responses since the last review, and chooses the reserve.
    fn review(&mut self, recent: &Responses, health: &Health) {
        let (observation, target) = (self.observation, self.config.target);
        let elapsed = (observation.now_ms / 1000).saturating_sub(self.state.reviewed_ms / 1000);
        let is_first = !self.state.app.is_measured() && health.responses > 0.0 && !health.is_poor();
        if elapsed < REVIEW_SECONDS && !is_first {
            return;
        }
        let new = if is_first {
            recent.clone()
        } else {
            observation.responses(elapsed.min(MAX_RESPONSE_SECONDS as u64) as u32)
        };
        if new.total.buckets.is_empty() {
            return;
        }
        let State { app, budget, trials, .. } = &mut self.state;
        // The times of an app in trouble are not its usual ones. Scaling on them would add pods for a slow database.
        let is_faster = app.is_measured() && !health.is_failing && new.app.mean_ms < 800.0 * app.mean(target);
        if is_faster || !(health.is_poor() || trials.running.is_some()) {
            app.add(&new.app, target);
        }
        if !health.is_poor() && !app.is_too_slow() && app.late_share() < ALLOWED_LATE / 2.0 {
            trials.failure = None;
        }
        // Requests that no count of pods would have saved are no reason for more pods later.
        if trials.failure.is_none() {
            budget.add(elapsed as f64, new.total.count() as f64, count_late(&new.total, target));
        }
        self.state.latest_median = (new.app.percentile_ms(50.0).unwrap_or(0.0) / 1000.0) as f32;
        self.state.reviewed_ms = observation.now_ms;
        self.adjust_rate_limit(&new, health);
        self.choose_reserve();
    }

    /// Gives a pod less to do while the app makes too many requests late, and more while it has time to spare.
    fn adjust_rate_limit(&mut self, new: &Responses, health: &Health) {
        let (capacity, ready) = (self.capacity(), f64::from(self.observation.pods.ready));
        let (State { budget, trials, .. }, &Config { target, aim, .. }) = (&mut self.state, self.config);
        let responses = new.app.count() as f64;
        let pod_rate = responses / f64::from(new.seconds.max(1)) / ready.max(1.0);
        if !capacity.is_rate_limited() || trials.running.is_some() {
            return;
        }
        // Some of the app's late requests would be late on an idle pod too.
        let aim = (aim + 0.01).min(ALLOWED_LATE);
        // A few responses say little, so they move the limit by less.
        let excess = (count_late(&new.app, target) - aim * responses) / responses.max(ENOUGH_RESPONSES);
        if let Some(proven) = trials.proven_rate.filter(|_| excess > 0.0 && trials.failure.is_none()) {
            let lower = capacity.pod_rate / (1.0 + 2.0 * excess.min(ALLOWED_LATE));
            trials.rate_limit = Some(lower.max(proven.min(capacity.pod_rate)));
            return;
        }
        let is_in_use = ready > 1.0 && pod_rate > capacity.pod_rate / 3.0;
        let spare = 1.0 - new.app.percentile_ms(95.0).unwrap_or(f64::INFINITY) / 1000.0 / target;
        // Pods that are mostly idle are far from their limit.
        let idle_share = 1.0 - 2.0 * pod_rate * new.app.percentile_ms(50.0).unwrap_or(0.0) / 1000.0;
        let step = idle_share.max(if budget.late_share() < aim { 0.05 } else { 0.01 });
        if is_in_use && spare > 0.0 && !health.is_poor() && !health.is_queueing {
            trials.rate_limit = Some(capacity.pod_rate * (1.0 + step * spare));
        }
    }

    /// An app that is slower on a full pod serves less there than its usual time suggests.
    fn note_full_pods(&mut self, recent: &Responses, health: &Health) {
        let (State { app, trials, .. }, slots) = (&mut self.state, self.observation.settings.container_concurrency);
        let (time, usual) = (recent.app.mean_ms / 1000.0, app.mean(self.config.target));
        let noise = 0.2 + 3.0 * (2.0 * app.variability() / health.responses).sqrt();
        // One slow response is no measurement, since times have a long tail.
        let is_slower = app.is_measured() && health.responses >= 10.0 && time > usual * (1.0 + noise);
        if slots > 0 && is_slower && health.is_queueing && !health.is_poor() {
            trials.rate_limit = Some(trials.rate_limit.unwrap_or(f64::INFINITY).min(0.85 * f64::from(slots) / time));
        }
    }

    fn choose_reserve(&mut self) {
        let Observation { history, now_ms, .. } = self.observation;
        let (earlier, is_missed) = (self.state.reserve, self.state.budget.late_share() > ALLOWED_LATE);
        let chosen = Reserve::choose(history, &self.capacity(), self.timing.startup, is_missed, *now_ms);
        // After a restart of the host, the bursts are missing from the history.
        let is_short = history.len() < self.config.lookback_seconds as usize / 2;
        self.state.reserve = match chosen {
            _ if self.state.app.is_too_slow() => Reserve::default(),
            chosen if is_short && chosen.pods < earlier.pods => earlier,
            chosen => chosen,
        };
    }

    fn for_load(&mut self, capacity: &Capacity, health: &Health) -> Choice {
        let Observation { ref history, now_ms, pods, in_flight, queued, .. } = *self.observation;
        let (state, startup) = (&mut self.state, self.timing.startup);
        let rate = Demand::latest(history, capacity.app_time, startup, now_ms);
        let pod_rate = capacity.is_rate_limited().then_some(capacity.pod_rate);
        let basis = Basis::Demand { rate, app_time: capacity.app_time, pod_rate };
        let mut choice = Choice { pods: capacity.pods_for(rate).max(1), basis };

        let load = f64::from(in_flight) + f64::from(queued);
        let room = f64::from(pods.ready) * capacity.pod_load();
        // The history lacks the present second, in which a burst shows only as a rise of the load.
        let last = history.last().map_or((0.0, 0.0), |last| (f64::from(last.requests), f64::from(last.concurrency)));
        let rise = load - last.1 - last.0 / 2.0;
        let span = capacity.app_time.max(1.0);
        let arrival_rate = (demand::arrivals(demand::last(history, span as usize)) / span.floor()).max(rise / span);
        // A queue that has outlasted the pods that were started for it is no reason for more.
        let fresh = demand::arrivals(demand::last(history, (2.0 * startup + span) as usize + 1)) + rise.max(0.0);
        let waiting =
            if queued > 0 || capacity.is_rate_limited() { (load - room).clamp(0.0, fresh.max(1.0)) } else { 0.0 };
        // A stall does not show while a trial's pods are new.
        let is_in_trouble = health.is_poor() || state.trials.running.is_some();
        if is_in_trouble && state.trials.failure.is_some_and(|failure| failure.is_saturated) {
            state.surge = Surge::default();
        } else {
            let backlog = Backlog { waiting, rate: arrival_rate, ready: pods.ready, ordered: pods.desired };
            state.surge.update(&backlog, capacity, startup, now_ms / 1000);
        }
        choice.raise(state.surge.pods, Basis::Queue { waiting: waiting.ceil() as u32 });
        if let Some(trial) = state.trials.running {
            choice.raise(trial.pods, Basis::Trial { from: trial.from });
        }
        if history.len() < 10 {
            choice.raise(pods.desired, Basis::Inherited);
        }
        choice
    }

    /// Adds the pods that stay for a while with no load, and removes the others after a silence.
    fn keep_idle_pods(&mut self, choice: &mut Choice, capacity: &Capacity, silent_since_ms: Option<u64>) -> Wake {
        let Observation { now_ms, reachable, .. } = *self.observation;
        let (state, startup) = (&mut self.state, self.timing.startup);
        let since_ms = silent_since_ms.unwrap_or(now_ms);
        let linger_ms = if reachable { since_ms + linger_seconds(startup) * 1000 } else { since_ms };
        let is_over = silent_since_ms.is_some() && now_ms >= linger_ms && !self.observation.history.is_empty();
        if is_over {
            (state.trials.running, state.surge) = (None, Surge::default());
            *choice = Choice { pods: 0, basis: Basis::NoRequests };
        } else if silent_since_ms.is_some() {
            choice.basis = Basis::RecentRequests;
            choice.pods = choice.pods.min(self.observation.pods.desired);
        }
        state.inherited.take_if(|(pods, until_ms)| *pods == 0 || now_ms >= *until_ms);
        let timeout_ms = self.config.idle_timeout_ms;
        let cold_start = state.idle.cold_start(startup);
        let needs_last_pod = cold_start > capacity.slack && !state.idle.is_waiting_futile();
        let Reserve { pods: reserve, hold_seconds } = state.reserve;
        let (inherited, inherited_ms) = state.inherited.unwrap_or_default();
        let holds = [
            (inherited, inherited_ms, Basis::Inherited),
            (
                if reserve > 1 { reserve } else { 0 },
                linger_ms.max(since_ms + timeout_ms.min(u64::from(hold_seconds) * 1000)),
                Basis::Reserve { late_share: state.budget.late_share() },
            ),
            (
                reserve.min(needs_last_pod.into()),
                since_ms + timeout_ms,
                Basis::LastPod { cold_start, timeout: timeout_ms as f64 / 1000.0 },
            ),
        ];
        let mut wake = if is_over || choice.pods == 0 { Wake::Idle } else { Wake::Tick };
        for (pods, until_ms, basis) in holds {
            if reachable && now_ms < until_ms && pods > choice.pods {
                choice.raise(pods, basis);
                wake = if matches!(wake, Wake::Tick) { wake } else { Wake::At(until_ms) };
            }
        }
        wake
    }
}
