//! Asks one revision's policy for a count, and `kpa` when that fails.

use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::autoscaling::KPA_CLASS;
use ebb_sandbox::autoscaler::{Observation, Policy, Scale, Settings, Wake};

use crate::{hub::Observed, policies::Policies};

/// The regular interval between decisions.
pub const TICK: Duration = Duration::from_secs(2);

/// A policy cannot ask to be called sooner than this.
const MIN_WAKE: Duration = Duration::from_millis(100);
const RETRY: Duration = Duration::from_secs(10);

const MAX_PODS: u32 = 10_000;
const MAX_TEXT_BYTES: usize = 256;

pub struct Advice {
    pub pods: u32,
    pub reason: String,
    pub wake: Option<Duration>,
    /// Why the revision's own policy did not decide.
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Advisor {
    /// What the rest was learnt with.
    subject: Option<(String, Settings)>,
    own: Conversation,
    fallback: Conversation,
    /// With the time for another try.
    failure: Option<(String, Instant)>,
}

#[derive(Default)]
struct Conversation {
    history_seconds: Option<u32>,
    state: Vec<u8>,
}

impl Advisor {
    /// `load` gives the load with so many seconds of history.
    pub fn advise(
        &mut self,
        policies: &Policies,
        class: &str,
        mut observation: Observation,
        now: Instant,
        mut load: impl FnMut(u32) -> Observed,
    ) -> Advice {
        self.follow(class, &observation.settings);
        let (cause, retry) = match self.failure.take().filter(|(_, retry)| now < *retry) {
            Some(failure) => failure,
            None => {
                let policy = policies.get(class).context("it is not loaded");
                match policy.and_then(|policy| self.own.ask(policy, &mut observation, &mut load)) {
                    Ok(advice) => {
                        self.fallback.state.clear();
                        return advice;
                    }
                    Err(error) => (format!("{error:#}"), now + RETRY),
                }
            }
        };
        self.failure = Some((cause.clone(), retry));

        self.fallback
            .history_seconds
            .get_or_insert_with(|| usable_history(&policies.kpa, observation.settings.clone()));
        let mut advice = self.fallback.ask(&policies.kpa, &mut observation, &mut load).unwrap_or_else(|error| Advice {
            pods: observation.pods.desired,
            reason: format!("{KPA_CLASS} failed: {error:#}"),
            wake: Some(TICK),
            failure: None,
        });
        advice.wake = Some(advice.wake.unwrap_or(RETRY).min(retry - now));
        advice.failure = Some(format!("The policy {class} failed, so the default policy decides: {cause}"));
        advice
    }

    fn follow(&mut self, class: &str, settings: &Settings) {
        match &self.subject {
            Some(known) if known.0 == class && known.1 == *settings => return,
            Some(known) if known.0 == class => {
                (self.own.history_seconds, self.fallback.history_seconds, self.failure) = (None, None, None)
            }
            _ => *self = Self::default(),
        }
        self.subject = Some((class.into(), settings.clone()));
    }
}

impl Conversation {
    fn ask(
        &mut self,
        policy: &Policy,
        observation: &mut Observation,
        load: &mut impl FnMut(u32) -> Observed,
    ) -> anyhow::Result<Advice> {
        if self.history_seconds.is_none() {
            let needs = policy.configure(&observation.settings)?.map_err(|faults| {
                let faults: Vec<_> = faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message)).collect();
                anyhow!("it refuses its settings: {}", short(faults.join("; ")))
            })?;
            self.history_seconds = Some(needs.history_seconds);
        }
        let Observed { history, in_flight, queued, .. } = load(self.history_seconds.unwrap_or(0));
        (observation.history, observation.in_flight, observation.queued) = (history, in_flight, queued);
        observation.state.clone_from(&self.state);

        let decision =
            policy.decide(observation)?.map_err(|refusal| anyhow!("it gave no decision: {}", short(refusal)))?;
        let Scale::Pods(pods) = decision.scale else {
            bail!("it delegates to a HorizontalPodAutoscaler, which is not supported")
        };
        let is_cut_down = observation.bounds.max.is_some_and(|max| max <= MAX_PODS);
        ensure!(pods <= MAX_PODS || is_cut_down, "it asked for {pods} pods, and the limit is {MAX_PODS}");
        self.state = decision.state;
        let wake = match decision.wake {
            Wake::Tick => Some(TICK),
            Wake::At(time) => Some(Duration::from_millis(time.saturating_sub(observation.now_ms)).max(MIN_WAKE)),
            Wake::Idle => None,
        };
        Ok(Advice { pods, reason: short(decision.reason), wake, failure: None })
    }
}

/// The history that `kpa` needs once it has set aside the settings that it cannot use.
fn usable_history(kpa: &Policy, mut settings: Settings) -> u32 {
    while let Ok(answer) = kpa.configure(&settings) {
        let faults = match answer {
            Ok(needs) => return needs.history_seconds,
            Err(faults) => faults,
        };
        let before = settings.parameters.len();
        settings.parameters.retain(|(key, _)| faults.iter().all(|fault| fault.key != *key));
        if settings.parameters.len() == before {
            break;
        }
    }
    ebb_sandbox::autoscaler::MAX_HISTORY_SECONDS
}

fn short(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text.replace(char::is_control, " ")
}
