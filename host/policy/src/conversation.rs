//! One policy's calls for one revision, and the state that passes between them.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use anyhow::{anyhow, bail, ensure};
use ebb_sandbox::{
    Error,
    autoscaler::{Decision, Fault, Needs, Observation, Policy, Sample, Scale, Settings, Wake},
    capture,
};

use crate::{Call, TICK};

/// A policy cannot ask to be called sooner than this.
const MIN_WAKE: Duration = Duration::from_millis(100);

const MAX_PODS: u32 = 10_000;
const MAX_TEXT_BYTES: usize = 256;

/// The part of an observation that depends on what a policy needs.
#[derive(Default)]
pub struct Readings {
    pub history: Vec<Sample>,
    pub in_flight: u32,
    pub queued: u32,
    pub metrics: Vec<(String, f64)>,
}

#[derive(Clone)]
pub struct Advice {
    pub scale: Scale,
    pub reason: String,
    pub wake: Option<Duration>,
    /// Why the revision's own policy did not decide.
    pub failure: Option<String>,
}

#[derive(Default)]
pub struct Conversation {
    /// What `needs` was learnt with.
    subject: Option<(Weak<Policy>, Settings)>,
    needs: Option<Needs>,
    state: Vec<u8>,
    /// Whether this version of the policy wrote the state.
    is_state_own: bool,
    /// Set when the policy or its settings have changed, for the owner to clear.
    pub has_changed: bool,
    /// While set, each call is left in `recorded`.
    pub is_recording: bool,
    pub recorded: Option<Call>,
    /// Why a hand-over to a HorizontalPodAutoscaler counts as a failure.
    pub no_delegation: Option<&'static str>,
}

impl Conversation {
    /// Goes on from a stored state.
    pub fn resume(state: Vec<u8>) -> Self {
        Self { state, ..Self::default() }
    }

    pub fn state(&self) -> &[u8] {
        &self.state
    }

    /// Returns whether the policy or its settings have changed since the last time.
    pub(crate) fn follow(&mut self, policy: &Arc<Policy>, settings: &Settings) -> bool {
        let known = self.subject.as_ref().filter(|(known, _)| known.as_ptr() == Arc::as_ptr(policy));
        if known.is_some_and(|(_, known)| known == settings) {
            return false;
        }
        self.is_state_own &= known.is_some();
        self.has_changed |= self.subject.is_some();
        (self.subject, self.needs) = (Some((Arc::downgrade(policy), settings.clone())), None);
        true
    }

    /// Passes over the policy's own check of its settings.
    pub(crate) fn assume(&mut self, needs: Needs) {
        self.needs = Some(needs);
    }

    /// Fills in the observation's readings and state, and calls the policy.
    pub fn ask(
        &mut self,
        policy: &Arc<Policy>,
        observation: &mut Observation,
        read: &mut impl FnMut(&Needs) -> anyhow::Result<Readings>,
    ) -> anyhow::Result<Advice> {
        self.follow(policy, &observation.settings);
        let needs = match &self.needs {
            Some(needs) => needs,
            None => {
                let needs = policy.configure(&observation.settings)?;
                self.needs
                    .insert(needs.map_err(|faults| anyhow!("it refuses its settings: {}", describe_faults(&faults)))?)
            }
        };
        let Readings { history, in_flight, queued, metrics } = read(needs)?;
        (observation.history, observation.metrics) = (history, metrics);
        (observation.in_flight, observation.queued) = (in_flight, queued);

        let decision = self.decide(policy, observation)?;
        if let Scale::Pods(pods) = decision.scale {
            let is_cut_down = observation.bounds.max.is_some_and(|max| max <= MAX_PODS);
            ensure!(pods <= MAX_PODS || is_cut_down, "it asked for {pods} pods, and the limit is {MAX_PODS}");
        } else if let Some(cause) = self.no_delegation {
            bail!(cause);
        }
        (self.state, self.is_state_own) = (decision.state, true);
        let wake = match decision.wake {
            Wake::Tick => Some(TICK),
            Wake::At(time) => Some(Duration::from_millis(time.saturating_sub(observation.now_ms)).max(MIN_WAKE)),
            Wake::Idle => None,
        };
        Ok(Advice { scale: decision.scale, reason: short(decision.reason), wake, failure: None })
    }

    fn decide(&mut self, policy: &Policy, observation: &mut Observation) -> anyhow::Result<Decision> {
        observation.state.clone_from(&self.state);
        let mut calls = || match policy.decide(observation) {
            // Otherwise a version that cannot read its forerunner's state would never decide again.
            Err(Error::Trapped(_)) if !self.is_state_own && !self.state.is_empty() => {
                observation.state.clear();
                policy.decide(observation)
            }
            answer => answer,
        };
        let (answer, printed) = if self.is_recording { capture(calls) } else { (calls(), String::new()) };
        let answer = answer
            .map_err(Into::into)
            .and_then(|answer| answer.map_err(|refusal| anyhow!("it gave no decision: {}", short(refusal))));
        if self.is_recording {
            let decision =
                answer.as_ref().ok().map(|one| Decision { reason: short(one.reason.clone()), ..one.clone() });
            let error = answer.as_ref().err().map(ToString::to_string);
            self.recorded = Some(Call { observation: observation.clone(), decision, error, printed });
        }
        answer
    }
}

/// In one short line.
pub fn describe_faults(faults: &[Fault]) -> String {
    short(Vec::from_iter(faults.iter().map(|fault| format!("{}: {}", fault.key, fault.message))).join("; "))
}

fn short(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    if text.contains(char::is_control) { text.replace(char::is_control, " ") } else { text }
}
