//! What is kept of one revision between decisions.

use std::{collections::HashMap, sync::Arc, time::Instant};

use ebb_api::{pod::Pod, status::HasConditions};
use ebb_policy::{Advice, Advisor};
use k8s_openapi::ByteString;
use kube::ResourceExt;

use super::{metrics::Watch, retries::Retries, shadow::Shadow, snapshot::Snapshot, ticks::Steady};

#[derive(Default)]
pub struct Memory {
    pub uid: Option<String>,
    /// The name of the policy that `advisor`, `advice` and `watch` are for.
    pub policy: String,
    pub advisor: Advisor,
    pub advice: Option<Advice>,
    /// Whether a batch of ticks has left advice that is yet to be carried out.
    pub is_advice_new: bool,
    pub steady: Option<Steady>,
    pub watch: Watch,
    pub shadow: Option<Shadow>,
    /// When each starting pod was first seen.
    starting: HashMap<String, Instant>,
    pub startup_ms: Option<u32>,
    /// When the status was last written.
    pub reported: Option<Instant>,
    pub events: u32,
    pub retries: Retries,
}

impl Memory {
    /// Starts from the stored state, and afresh whenever another policy is chosen.
    pub fn follow(&mut self, snapshot: &Snapshot) {
        let (stored, uid) = (snapshot.autoscaler.status(), snapshot.autoscaler.uid());
        if self.uid != uid {
            *self = Self { uid, ..Self::default() };
        }
        let policy = snapshot.policy(&snapshot.choice.live);
        if self.policy != policy {
            let own = stored.filter(|stored| stored.policy.as_deref() == Some(policy));
            // A shadow that takes over keeps what it has learnt.
            let learnt = match &self.shadow {
                Some(shadow) if shadow.policy == policy => Some(shadow.state.clone()),
                _ => own.and_then(|stored| Some(stored.state.clone()?.0)),
            };
            (self.policy, self.advice, self.watch) = (policy.into(), None, Watch::default());
            self.is_advice_new = false;
            self.advisor = Advisor::resume(learnt.unwrap_or_default());
        }
        let shadow = snapshot.choice.shadow.as_ref().map(|annotations| snapshot.policy(annotations));
        if self.shadow.as_ref().map(|shadow| &*shadow.policy) != shadow {
            self.shadow = shadow.map(|name| Shadow::resume(name, stored.and_then(|stored| stored.shadow.as_ref())));
        }
        self.advisor.own.is_recording = snapshot.is_recorded();
        self.time_starts(&snapshot.serving, &snapshot.starting);
    }

    fn time_starts(&mut self, serving: &[Arc<Pod>], starting: &[Arc<Pod>]) {
        if let Some(seen) = serving.iter().find_map(|pod| self.starting.get(pod.id())) {
            self.startup_ms = seen.elapsed().as_millis().try_into().ok();
        }
        let seen =
            |pod: &Arc<Pod>| (pod.id().into(), self.starting.get(pod.id()).copied().unwrap_or_else(Instant::now));
        self.starting = starting.iter().map(seen).collect();
    }
}

/// A policy's state as a status holds it.
pub fn stored(state: &[u8]) -> Option<ByteString> {
    (!state.is_empty()).then(|| ByteString(state.to_vec()))
}
