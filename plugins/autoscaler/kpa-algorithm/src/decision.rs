//! The algorithm: from an observation and the last state to a count.

mod reason;
#[cfg(test)]
mod tests;

use ebb_sdk::autoscaler::{Observation, Sample, Wake};

use self::reason::{Basis, Choice, Rule};
use crate::{
    config::Config,
    count::{Count, MAX_PODS},
    load,
    state::State,
};

/// The span of time to which the scale-down rate applies, however often decisions come.
const RATE_SPAN_MS: u64 = 2_000;

/// The shortest hold on a count that a queue called for: it outlasts the next tick even if the panic window does not.
const MIN_QUEUE_HOLD_MS: u64 = 4_000;

pub fn decide(config: &Config, observation: &Observation, state: &[u8], floor: u32) -> Count {
    // A state at rest holds no present time, so that the host has nothing new to store.
    let rest = |state: State| Count { pods: 0, reason: "no requests".into(), state: state.encode(), wake: Wake::Idle };

    let mut scaler = Scaler::resume(config, observation, state);
    let Some(samples) = scaler.samples_since_waking() else { return rest(State { asleep: true, ..State::default() }) };
    let choice = scaler.choose(samples);
    if floor > 0 && choice.pods <= floor && !choice.is_held_for_a_time() && scaler.is_settled(samples) {
        return rest(State { ready_ms: scaler.state.ready_ms.and(Some(0)), idle_ms: Some(0), ..State::default() });
    }
    let state = scaler.state.encode();
    Count { pods: choice.pods.min(MAX_PODS), reason: choice.reason(config), state, wake: Wake::Tick }
}

struct Scaler<'a> {
    config: &'a Config,
    observation: &'a Observation,
    state: State,
    /// Never earlier than any time in `state`.
    now_ms: u64,
    stable_ms: u64,
}

impl<'a> Scaler<'a> {
    fn resume(config: &'a Config, observation: &'a Observation, state: &[u8]) -> Self {
        let stable_ms = u64::from(config.stable_seconds) * 1000;
        // A clock that stepped back a little is waited out. After a long step, starting afresh is quicker.
        let last =
            State::decode(state).filter(|state| state.decided_ms.saturating_sub(observation.now_ms) <= stable_ms);
        let mut state = last.unwrap_or_else(|| {
            // Pods that were here first may be the answer to a burst that this scaler never saw.
            let found = observation.pods.desired;
            if found > 1 {
                State { panic_ms: Some(observation.now_ms), panic_pods: found, ..State::default() }
            } else {
                State::default()
            }
        });
        state.decided_ms = state.decided_ms.max(observation.now_ms);
        Self { config, observation, now_ms: state.decided_ms, state, stable_ms }
    }

    /// The samples that count, or `None` for a revision at zero with no load.
    fn samples_since_waking(&mut self) -> Option<&'a [Sample]> {
        let window = load::latest(&self.observation.history, self.config.stable_seconds.into());
        let at_zero = self.observation.pods.desired == 0;
        if at_zero || self.state.asleep {
            let busy_seconds = window.iter().skip_while(|sample| !load::is_busy(sample)).count() as u64;
            let asleep = at_zero && busy_seconds == 0 && !self.has_requests();
            let woke_ms = self.now_ms.saturating_sub(busy_seconds * 1000);
            self.state = State { decided_ms: self.now_ms, asleep, woke_ms, ..State::default() };
        }
        (!self.state.asleep).then(|| load::latest(window, self.seconds_awake()))
    }

    fn choose(&mut self, samples: &[Sample]) -> Choice {
        let Self { config, observation, now_ms, .. } = *self;
        let averaged = |seconds| {
            let average = load::average(config, samples, seconds);
            let seconds = samples.len().min(seconds as usize);
            Choice::new(load::pods_for(config, average), Basis::Average { average, seconds })
        };
        let queue = Choice::new(
            load::pods_for_queue(config, observation),
            Basis::Queue { in_flight: observation.in_flight, queued: observation.queued },
        );
        let stable = averaged(config.stable_seconds).or_higher(queue);
        let panic = averaged(config.panic_seconds).or_higher(queue);
        self.update_panic(panic.pods);

        let mut choice = if self.state.panic_ms.is_some() { stable.or_higher(panic) } else { stable };
        self.limit_rates(&mut choice);
        if self.state.panic_ms.is_some() {
            self.state.panic_pods = self.state.panic_pods.max(choice.pods);
            choice.raise(self.state.panic_pods, Rule::Panic);
        }

        let queue_hold_ms = (u64::from(config.panic_seconds) * 1000).max(MIN_QUEUE_HOLD_MS);
        let for_queue = self.state.queue.observe(now_ms, queue.pods.min(choice.pods), queue_hold_ms);
        choice.raise(for_queue, Rule::RecentQueue);

        let delay_ms = if observation.reachable { config.scale_down_delay_ms } else { 0 };
        choice.raise(self.state.choices.observe(now_ms, choice.pods, delay_ms), Rule::Delay);

        if self.is_history_incomplete(samples) {
            choice.raise(observation.pods.desired, Rule::IncompleteHistory);
        }
        self.keep_last_pod(&mut choice, samples);
        choice
    }

    fn update_panic(&mut self, needed: u32) {
        let ready = self.observation.pods.ready.max(1);
        if f64::from(needed) / f64::from(ready) >= self.config.panic_threshold {
            self.state.panic_ms = Some(self.now_ms);
        } else if self.state.panic_ms.is_some_and(|panic_ms| self.since(panic_ms) > self.stable_ms) {
            self.state.panic_ms = None;
            self.state.panic_pods = 0;
        }
    }

    /// Applies the two rates, and then the activation scale, which overrules them.
    fn limit_rates(&mut self, choice: &mut Choice) {
        let pods = &self.observation.pods;
        let has_load = choice.pods > 0;

        // Dividing the present count would halve it again each time that a change of pods causes a call.
        let recently_ready = self.state.ready.observe(self.now_ms, pods.ready, RATE_SPAN_MS);
        if self.observation.reachable {
            let floor = (f64::from(recently_ready) / self.config.down_rate) as u32;
            choice.raise(floor.min(pods.desired), Rule::DownRate);
        }
        choice.lower(load::round_up(f64::from(pods.ready.max(1)) * self.config.up_rate), Rule::UpRate);
        if has_load {
            choice.raise(self.config.activation_scale, Rule::Activation);
        }
    }

    /// Whether load may have gone unseen. A window that is short because the revision just woke misses nothing.
    fn is_history_incomplete(&self, samples: &[Sample]) -> bool {
        let window = u64::from(self.config.stable_seconds);
        samples.is_empty() || ((samples.len() as u64) < window && self.seconds_awake() >= window)
    }

    fn keep_last_pod(&mut self, choice: &mut Choice, samples: &[Sample]) {
        let reachable = self.observation.reachable;
        if self.observation.pods.ready > 0 {
            self.state.ready_ms.get_or_insert(self.now_ms);
        }
        let idle_ms = self.state.idle_ms.take().unwrap_or(self.now_ms);
        if choice.pods > 0 {
            return;
        }
        // A pod that is not ready yet is worth waiting for only if requests can still come.
        let is_new = self.state.ready_ms.map_or(reachable, |ready_ms| self.since(ready_ms) < self.stable_ms);
        if self.has_requests() || samples.iter().any(load::is_busy) {
            choice.raise(1, Rule::InUse);
        } else if is_new {
            choice.raise(1, Rule::NewPod);
        } else {
            self.state.idle_ms = Some(idle_ms);
            if reachable && self.since(idle_ms) < self.config.retention_ms {
                choice.raise(1, Rule::Retention);
            }
        }
    }

    /// Whether a whole window has passed with no load, and no panic is left to run out.
    fn is_settled(&self, samples: &[Sample]) -> bool {
        let is_silent = samples.len() >= self.config.stable_seconds as usize && !samples.iter().any(load::is_busy);
        is_silent && !self.has_requests() && self.state.panic_ms.is_none()
    }

    fn has_requests(&self) -> bool {
        self.observation.in_flight > 0 || self.observation.queued > 0
    }

    /// The number of whole seconds that have ended since waking.
    fn seconds_awake(&self) -> u64 {
        (self.now_ms / 1000).saturating_sub(self.state.woke_ms / 1000)
    }

    fn since(&self, time_ms: u64) -> u64 {
        self.now_ms.saturating_sub(time_ms)
    }
}
