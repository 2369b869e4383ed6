//! Learns when a revision's requests come, and has a pod ready then, within a limit on the cost.
//! `docs/policies.md` describes it for users.

mod activity;
mod forecast;
mod gaps;
mod ledger;
mod minutes;
mod rates;
mod state;
#[cfg(test)]
mod tests;

use ebb_kpa_algorithm::{Count, Kpa};
use ebb_sdk::autoscaler::{self, Decision, Needs, Observation, Parameters, Policy, Wake};

use crate::{forecast::Idle, ledger::Terms, state::State};

const DEFAULT_EXTRA_COST: f64 = 0.1;

/// Assumed until a pod has been seen to start.
const STARTUP_MS: u32 = 1000;

/// With no savings, avoiding a cold start is worth this many times as long as `kpa` keeps an idle pod.
const BASE_WORTH: f32 = 2.0;

/// The share of the savings that one cold start is worth on top. Much more, and a long shot would use up what the next
/// likely request needs.
const SAVINGS_WORTH: f32 = 0.35;

struct Predictive {
    /// Absent if only `cold-start-cost` limits the cost.
    terms: Option<Terms>,
    /// The most idle pod-seconds that avoiding one cold start is worth.
    cold_start_cost: f32,
    kpa: Kpa,
}

impl Policy for Predictive {
    fn configure(parameters: &mut Parameters) -> Self {
        let kpa = Kpa::configure(parameters);
        let cold_start_cost = parameters.duration("cold-start-cost").map(|cost| cost.as_secs_f32());
        let extra_cost = parameters.parse("extra-cost", parse_percentage);
        let extra_cost = extra_cost.or(cold_start_cost.is_none().then_some(DEFAULT_EXTRA_COST));
        let terms = extra_cost.map(|extra_cost| Terms { extra_cost, keep_alive_ms: kpa.keep_alive_ms() });
        Self { terms, cold_start_cost: cold_start_cost.unwrap_or(f32::INFINITY), kpa }
    }

    fn needs(&self) -> Needs {
        Needs::history(self.kpa.needs().history_seconds.max(minutes::HISTORY_SECONDS))
    }

    fn decide(&self, observation: &Observation) -> Result<Decision, String> {
        let (mut state, kpa_state) = State::decode(&observation.state);
        // Only the choice between one pod and none is made here, and only where both are possible.
        let is_choosing = observation.reachable && observation.bounds.min == 0;
        let terms = self.terms.filter(|_| is_choosing);
        state.ledger = terms.map(|terms| {
            let mut ledger = state.ledger.unwrap_or_default();
            ledger.settle(terms, observation);
            ledger
        });

        let ended = self.idle(&state, observation);
        if let Some(load) = state.activity.observe(observation) {
            if let Some(idle) = ended.filter(|_| load.is_new) {
                state.forecast.learn(idle, load.start_second);
            }
            state.forecast.minutes.record(&observation.history, observation.now_ms / 1000);
            if let Some((ledger, terms)) = state.ledger.as_mut().zip(terms) {
                ledger.note(terms, &load, observation);
            }
        }

        let mut count = self.kpa.count(observation, kpa_state, is_choosing.into());
        // Once the pods are gone, kpa takes the load that is still in its window for a new burst.
        if is_choosing && activity::is_quiet(observation) && (count.pods <= 1 || observation.pods.desired == 0) {
            let (pods, reason, wake) = self.while_idle(&state, observation);
            count = Count { pods, reason, wake, ..count };
        }
        if let Some(ledger) = &mut state.ledger {
            ledger.open(count.pods, observation.now_ms);
        }
        Ok(Count { state: state.encode(&count.state), ..count }.into())
    }
}

impl Predictive {
    /// The time since the last load, if there has been any.
    fn idle(&self, state: &State, observation: &Observation) -> Option<Idle> {
        let by_savings = |terms: Terms| {
            let savings_ms = state.ledger.unwrap_or_default().savings_ms(terms, observation.now_ms).max(0);
            (BASE_WORTH * terms.keep_alive_ms as f32 + SAVINGS_WORTH * savings_ms as f32) / 1000.0
        };
        Some(Idle {
            since_ms: state.activity.busy_second?.min(observation.now_ms / 1000) * 1000,
            burst_seconds: state.activity.burst_seconds(),
            startup_ms: observation.pods.startup_ms.unwrap_or(STARTUP_MS).into(),
            worth: self.terms.map_or(f32::INFINITY, by_savings).min(self.cold_start_cost),
        })
    }

    fn while_idle(&self, state: &State, observation: &Observation) -> (u32, String, Wake) {
        let Some(idle) = self.idle(state, observation) else { return (0, "no requests".into(), Wake::Idle) };
        let (now_ms, account) = (observation.now_ms, state.ledger.zip(self.terms));
        let after = |time_ms: u64| (time_ms - idle.since_ms) / 1000;
        let run = state.forecast.next_run(idle, now_ms);
        let has_pod = observation.pods.desired > 0;

        if let Some((ledger, terms)) = account
            && has_pod
            && now_ms < ledger.kpa_until_ms
            && run.as_ref().is_none_or(|run| run.start > now_ms)
            && !ledger.covers_cold_start(terms, observation)
        {
            return (1, "a cold start could cost more than extra-cost allows".into(), Wake::At(ledger.kpa_until_ms));
        }
        let Some(run) = run else { return (0, "no request is expected".into(), Wake::Idle) };
        let from_ms = run.start.max(now_ms);
        let paid_ms = account.map_or(u64::MAX, |(ledger, terms)| ledger.paid_until_ms(terms, now_ms, from_ms));
        let ready_ms = if has_pod && from_ms == now_ms { now_ms } else { from_ms + idle.startup_ms };
        if paid_ms <= ready_ms {
            (0, "extra-cost allows no idle pod".into(), Wake::Idle)
        } else if from_ms > now_ms {
            (0, format!("a request is unlikely until {}s after the last", after(from_ms)), Wake::At(from_ms))
        } else {
            (1, format!("a request is likely until {}s after the last", after(run.end)), Wake::At(run.end.min(paid_ms)))
        }
    }
}

fn parse_percentage(text: &str) -> Result<f64, &'static str> {
    let percentage = text.strip_suffix('%').and_then(|number| number.trim_end().parse::<f64>().ok());
    let percentage = percentage.filter(|percentage| (0.0..=10_000.0).contains(percentage));
    percentage.map(|percentage| percentage / 100.0).ok_or("must be a percentage from 0% to 10000%, such as 10%")
}

autoscaler::export!(Predictive);
