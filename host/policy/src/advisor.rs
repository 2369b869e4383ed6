//! Asks one revision's policy, and `kpa` when that fails.

use std::{sync::Arc, time::Duration};

use ebb_sandbox::autoscaler::{MAX_HISTORY_SECONDS, Needs, Observation, Policy, Scale, Settings};

use crate::{Advice, Conversation, Readings, TICK};

const RETRY_MS: u64 = 10_000;

/// For one revision and one class of policy.
#[derive(Default)]
pub struct Advisor {
    pub own: Conversation,
    fallback: Conversation,
    /// The cause, and its time.
    failure: Option<(String, u64)>,
}

impl Advisor {
    /// Goes on from a stored state.
    pub fn resume(state: Vec<u8>) -> Self {
        Self { own: Conversation::resume(state), ..Self::default() }
    }

    /// Takes the policy, or why there is none.
    pub fn advise(
        &mut self,
        policy: Result<&Arc<Policy>, &str>,
        kpa: &Arc<Policy>,
        observation: &mut Observation,
        mut read: impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> Advice {
        let now_ms = observation.now_ms;
        let (cause, failed_ms) = match policy {
            Err(cause) => (cause.to_owned(), now_ms),
            Ok(policy) => {
                let is_changed = self.own.follow(policy, &observation.settings);
                match self.failure.take().filter(|(_, time)| !is_changed && now_ms.abs_diff(*time) < RETRY_MS) {
                    Some(failure) => failure,
                    None => match self.own.ask(policy, observation, &mut read) {
                        Ok(advice) => {
                            self.fallback = Conversation::default();
                            return advice;
                        }
                        Err(error) => (format!("{error:#}"), now_ms),
                    },
                }
            }
        };
        self.failure = Some((cause.clone(), failed_ms));

        let advice = self.fall_back(kpa, observation, &mut read);
        let retry = Duration::from_millis(RETRY_MS.saturating_sub(now_ms.abs_diff(failed_ms)));
        Advice { wake: Some(advice.wake.unwrap_or(retry).min(retry)), failure: Some(cause), ..advice }
    }

    fn fall_back(
        &mut self,
        kpa: &Arc<Policy>,
        observation: &mut Observation,
        read: &mut impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> Advice {
        if self.fallback.follow(kpa, &observation.settings) {
            let history_seconds = usable_history(kpa, observation.settings.clone());
            self.fallback.assume(Needs { history_seconds, queries: Vec::new() });
        }
        self.fallback.ask(kpa, observation, read).unwrap_or_else(|error| Advice {
            scale: Scale::Pods(observation.pods.desired),
            reason: format!("kpa failed: {error:#}"),
            wake: Some(TICK),
            failure: None,
        })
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
    MAX_HISTORY_SECONDS
}
