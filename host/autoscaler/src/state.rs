//! What the scaling loop remembers of one revision between decisions. It is plain data.

mod retries;
mod shadow;
mod standby;

use std::collections::HashMap;

use ebb_api::{
    autoscaling::{KPA, PodAutoscalerStatus},
    status::{Condition, HasConditions},
};
use ebb_link::InstanceState;
use ebb_policy::{Recommendation, Session};
use jiff::Timestamp;
use k8s_openapi::ByteString;

pub use self::{
    retries::{Retries, RetryPhase},
    shadow::ShadowState,
    standby::StandbyState,
};
use crate::{clock::elapsed, snapshot::Snapshot};

#[derive(Default)]
pub struct State {
    /// The name of the policy that `session` and `recommendation` belong to.
    pub policy: String,
    pub session: Session,
    /// `None` until the policy's first call.
    pub recommendation: Option<Recommendation>,
    /// Only for a policy that reads measurements, since its reason is where a user sees them.
    pub latest_reason: Option<String>,
    pub shadow: Option<ShadowState>,
    pub retries: Retries,
    pub standby: StandbyState,
    /// When each starting instance was first seen, by id.
    starting_since: HashMap<String, Timestamp>,
    /// How long the latest instance took to become ready.
    pub startup_ms: Option<u32>,
    /// When a plan last wrote the status.
    pub status_written: Option<Timestamp>,
    /// Why the last write of the HorizontalPodAutoscaler was refused.
    pub hpa_refusal: Option<Condition>,
}

impl State {
    /// Follows the choice of policies, each of which starts from its stored state, and times the starts of instances.
    pub fn sync(&mut self, snapshot: &Snapshot) {
        let (stored, policy) = (snapshot.autoscaler.status(), snapshot.live_policy());
        if self.policy != policy {
            let stored = stored.filter(|stored| stored.policy.as_deref() == Some(policy));
            // A shadow that becomes the live policy keeps its state.
            let policy_state = match &self.shadow {
                Some(shadow) if shadow.policy == policy => shadow.policy_state.clone(),
                _ => stored.and_then(|stored| stored.state.clone()).unwrap_or_default().0,
            };
            (self.policy, self.session, self.recommendation) = (policy.into(), Session::resume(policy_state), None);
        }
        if self.shadow_policy() != snapshot.shadow_policy() {
            let stored = stored.and_then(|stored| stored.shadow.as_ref());
            self.shadow = snapshot.shadow_policy().map(|policy| ShadowState::resume(policy, stored));
        }
        self.session.is_recording = snapshot.is_recorded();

        if snapshot.target.is_shared() {
            self.startup_ms = Some(0);
        }
        let before = std::mem::take(&mut self.starting_since);
        for instance in snapshot.target.instances() {
            let since = before.get(&instance.id).copied();
            if instance.state != InstanceState::Ready {
                self.starting_since.insert(instance.id, since.unwrap_or(snapshot.now));
            } else if let Some(since) = since {
                self.startup_ms = elapsed(since, snapshot.now).as_millis().try_into().ok();
            }
        }
    }

    pub fn shadow_policy(&self) -> Option<&str> {
        self.shadow.as_ref().map(|shadow| &*shadow.policy)
    }

    /// Whether the policy's state is worth a write, given an earlier state. That of `kpa` never is: it changes with
    /// every tick, and `kpa` does well without it.
    pub fn needs_saving(&self, earlier: &[u8]) -> bool {
        self.policy != KPA && self.session.state() != earlier
    }

    /// Takes the reason for a count, which is the policy's or a rule's. Returns whether that changed `latest_reason`.
    pub fn note_reason(&mut self, reason: &str) -> bool {
        let recommendation = self.recommendation.as_ref().filter(|_| self.session.reads_measurements());
        let latest = recommendation.map(|recommendation| match recommendation.reason == reason {
            true => reason.to_owned(),
            false => format!("{reason}, over the policy's \"{}\"", recommendation.reason),
        });
        std::mem::replace(&mut self.latest_reason, latest) != self.latest_reason
    }

    /// Copies the latest states of the live and the shadow policy into a status.
    pub fn save_into(&self, status: &mut PodAutoscalerStatus, now: Timestamp) {
        let policy_state = self.session.state();
        status.policy = Some(self.policy.clone());
        status.latest_reason.clone_from(&self.latest_reason);
        status.state = (!policy_state.is_empty()).then(|| ByteString(policy_state.to_vec()));
        status.shadow = self.shadow.as_ref().and_then(|shadow| shadow.status(now));
    }
}
