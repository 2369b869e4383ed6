//! One policy's calls for one revision, the state that passes between them, and the fallback to `kpa`.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use ebb_sandbox::{
    Error,
    autoscaler::{Decision, MAX_HISTORY_SECONDS, Needs, Observation, Policy, Sample, Scale, Settings, Wake},
    capture,
    revision::{Reads, Source},
};

use crate::{
    recommendation::{Recommendation, TICK},
    recording::Call,
    text::{describe_faults, short_line},
};

/// A policy cannot ask to be called sooner than this.
const MIN_WAKE: Duration = Duration::from_millis(100);

/// How long a policy that has failed is not called, unless its code or its settings change.
const FAILURE_RETRY_MS: u64 = 10_000;

const MAX_PODS: u32 = 10_000;

/// After this long, a revision that has woken from standby has a history of load to scale on.
pub const WAKE_BURST: Duration = Duration::from_secs(2);

/// The part of an observation that depends on what a policy needs.
pub struct Readings {
    pub history: Vec<Sample>,
    pub in_flight: u32,
    pub queued: u32,
    pub metrics: Vec<(String, f64)>,
    /// Answers what the policy reads during its call.
    pub revision: Arc<dyn Source>,
}

impl Readings {
    /// For a revision in standby, and for [`WAKE_BURST`] after its wake. The woken pod may take a whole burst, so
    /// every request counts as queued, and a policy scales out as it would for a cold start.
    pub fn during_wake(self) -> Self {
        Self { in_flight: 0, queued: self.queued.saturating_add(self.in_flight), ..self }
    }
}

#[derive(Default)]
pub struct Session {
    /// The code and the settings that `needs` is valid for.
    configured: Option<(Weak<Policy>, Settings)>,
    needs: Option<Needs>,
    state: Vec<u8>,
    /// Whether the present version of the policy wrote `state`.
    wrote_state: bool,
    /// Whether the present code, with the present settings, has ever read the revision's responses.
    has_read_responses: bool,
    has_read_usage: bool,
    /// Present while the policy fails.
    fallback: Option<Box<Fallback>>,
    /// Set when the policy or its settings have changed. The caller clears it.
    pub has_changed: bool,
    /// While this is set, each call is left in `recorded`.
    pub is_recording: bool,
    pub recorded: Option<Call>,
    /// If set, a hand-over to a HorizontalPodAutoscaler fails with this message.
    pub delegation_error: Option<&'static str>,
}

#[derive(Default)]
struct Fallback {
    kpa: Session,
    cause: String,
    failed_ms: u64,
}

impl Session {
    /// Goes on from a stored state.
    pub fn resume(state: Vec<u8>) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn state(&self) -> &[u8] {
        &self.state
    }

    /// Whether the revision's responses must be measured for later calls. A policy need not read them in every call.
    pub fn needs_responses(&self) -> bool {
        self.has_read_responses || self.is_recording
    }

    /// Whether the policy itself reads responses or usage.
    pub fn reads_measurements(&self) -> bool {
        self.has_read_responses || self.has_read_usage
    }

    /// Fills in the observation's readings and state, and calls the policy.
    pub fn recommend(
        &mut self,
        policy: &Arc<Policy>,
        observation: &mut Observation,
        read: &mut impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> anyhow::Result<Recommendation> {
        self.reset_if_changed(policy, &observation.settings);
        let needs = match &self.needs {
            Some(needs) => needs,
            None => {
                let needs = policy.configure(&observation.settings)?;
                self.needs
                    .insert(needs.map_err(|faults| anyhow!("it refuses its settings: {}", describe_faults(&faults)))?)
            }
        };
        let Readings { history, in_flight, queued, metrics, revision } = read(needs)?;
        (observation.history, observation.metrics) = (history, metrics);
        (observation.in_flight, observation.queued) = (in_flight, queued);

        let decision = self.decide(policy, observation, &revision)?;
        if let Scale::Pods(pods) = decision.scale {
            let is_capped = observation.bounds.max.is_some_and(|max| max <= MAX_PODS);
            ensure!(pods <= MAX_PODS || is_capped, "it asked for {pods} pods, and the limit is {MAX_PODS}");
        } else if let Some(error) = self.delegation_error {
            bail!(error);
        }
        (self.state, self.wrote_state) = (decision.state, true);
        let wake = match decision.wake {
            Wake::Tick => Some(TICK),
            Wake::At(time) => Some(Duration::from_millis(time.saturating_sub(observation.now_ms)).max(MIN_WAKE)),
            Wake::Idle => None,
        };
        Ok(Recommendation { scale: decision.scale, reason: short_line(decision.reason), wake, failure: None })
    }

    /// Like [`Self::recommend`], but `kpa` answers if the policy fails. `policy` may instead say why there is none.
    pub fn recommend_or_fall_back(
        &mut self,
        policy: Result<&Arc<Policy>, &str>,
        kpa: &Arc<Policy>,
        observation: &mut Observation,
        mut read: impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> Recommendation {
        let now_ms = observation.now_ms;
        let has_changed = policy.is_ok_and(|policy| self.reset_if_changed(policy, &observation.settings));
        let is_due = self.fallback.as_ref().is_none_or(|last| now_ms.abs_diff(last.failed_ms) >= FAILURE_RETRY_MS);
        let new_failure = match policy {
            Err(cause) => Some(cause.to_owned()),
            Ok(_) if !has_changed && !is_due => None,
            Ok(policy) => match self.recommend(policy, observation, &mut read) {
                Ok(recommendation) => {
                    self.fallback = None;
                    return recommendation;
                }
                Err(error) => Some(format!("{error:#}")),
            },
        };
        let fallback = self.fallback.get_or_insert_default();
        if let Some(cause) = new_failure {
            (fallback.cause, fallback.failed_ms) = (cause, now_ms);
        }
        fallback.recommend(kpa, observation, &mut read)
    }

    /// Returns whether the policy or its settings have changed since the last call.
    fn reset_if_changed(&mut self, policy: &Arc<Policy>, settings: &Settings) -> bool {
        let same_code = self.configured.as_ref().filter(|(known, _)| known.as_ptr() == Arc::as_ptr(policy));
        if same_code.is_some_and(|(_, known)| known == settings) {
            return false;
        }
        self.wrote_state &= same_code.is_some();
        (self.has_read_responses, self.has_read_usage) = (false, false);
        self.has_changed |= self.configured.is_some();
        (self.configured, self.needs) = (Some((Arc::downgrade(policy), settings.clone())), None);
        true
    }

    fn decide(
        &mut self,
        policy: &Policy,
        observation: &mut Observation,
        revision: &Arc<dyn Source>,
    ) -> anyhow::Result<Decision> {
        let mut reads = Reads::default();
        observation.state.clone_from(&self.state);
        let mut calls = || match policy.decide_for(observation, revision.clone(), &mut reads) {
            // Otherwise a version that cannot read an earlier version's state would never decide again.
            Err(Error::Trapped(_)) if !self.wrote_state && !self.state.is_empty() => {
                observation.state.clear();
                policy.decide_for(observation, revision.clone(), &mut reads)
            }
            answer => answer,
        };
        let (answer, printed) = if self.is_recording { capture(calls) } else { (calls(), String::new()) };
        self.has_read_responses |= !reads.responses.is_empty();
        self.has_read_usage |= reads.usage.is_some();
        let answer = answer
            .map_err(Into::into)
            .and_then(|answer| answer.map_err(|refusal| anyhow!("it gave no decision: {}", short_line(refusal))));
        if self.is_recording {
            let shortened = |full: &Decision| Decision { reason: short_line(full.reason.clone()), ..full.clone() };
            let (decision, error) =
                (answer.as_ref().ok().map(shortened), answer.as_ref().err().map(ToString::to_string));
            let call = Call { observation: observation.clone(), revision: reads, decision, error, printed };
            self.recorded = Some(call.with_all_reads(&**revision));
        }
        answer
    }
}

impl Fallback {
    fn recommend(
        &mut self,
        kpa: &Arc<Policy>,
        observation: &mut Observation,
        read: &mut impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> Recommendation {
        // The settings were written for another policy, so `kpa` gets no chance to refuse them.
        if self.kpa.reset_if_changed(kpa, &observation.settings) {
            let history_seconds = needed_history(kpa, observation.settings.clone());
            self.kpa.needs = Some(Needs { history_seconds, queries: Vec::new() });
        }
        let (scale, reason, wake) = match self.kpa.recommend(kpa, observation, read) {
            Ok(Recommendation { scale, reason, wake, .. }) => (scale, reason, wake),
            Err(error) => (Scale::Pods(observation.pods.desired), format!("kpa failed: {error:#}"), Some(TICK)),
        };
        let retry = Duration::from_millis(FAILURE_RETRY_MS.saturating_sub(observation.now_ms.abs_diff(self.failed_ms)));
        Recommendation {
            scale,
            reason,
            wake: Some(wake.unwrap_or(retry).min(retry)),
            failure: Some(self.cause.clone()),
        }
    }
}

/// The seconds of history that `kpa` needs, without the parameters that it refuses.
fn needed_history(kpa: &Policy, mut settings: Settings) -> u32 {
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
