//! The right to give out the slots of a revision with a limit. One proxy has it at a time.
//!
//! A proxy that needs it asks all the others to yield. They always do, and say which slots they still use. A claim is
//! void if the claimant was itself asked meanwhile, so of two at once at most one succeeds. None of this depends on the
//! proxies agreeing on the owner: that only keeps the right in one place.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use ebb_kube::Key;
use futures::future::BoxFuture;
use tokio::time::sleep;

use super::{Backend, State};
use crate::endpoint::Endpoint;

/// Between two claims. It is random so that two claimants fall out of step.
const PAUSE_MS: Range<u64> = 5..40;

/// The pause doubles while the answer stays the same, up to this factor.
const MAX_BACKOFF: u64 = 8;

/// The requests on each pod, by uid.
pub type Slots = HashMap<String, u32>;

/// Asks all other proxies to yield a revision, and adds up their answers.
pub type Rivals = Arc<dyn Fn(&Key) -> BoxFuture<'static, Slots> + Send + Sync>;

#[derive(Default)]
pub struct Tenure {
    /// `None` for the only proxy, which need not ask.
    rivals: Option<Rivals>,
    /// The proxies that rank above this one for the revision, the owner first.
    seniors: Vec<Arc<Endpoint>>,
    is_held: bool,
    is_claiming: bool,
    /// Counts the times that the right was given up.
    term: u64,
    /// What the others said last. It has only fallen since.
    elsewhere: Slots,
}

impl Tenure {
    /// How many of a pod's slots this proxy may use.
    pub fn share(&self, pod: &str, limit: u32) -> u32 {
        match self.is_held || self.rivals.is_none() {
            true => limit.saturating_sub(self.elsewhere.get(pod).copied().unwrap_or(0)),
            false => 0,
        }
    }

    fn end(&mut self) {
        (self.is_held, self.term) = (false, self.term + 1);
        self.elsewhere.clear();
    }
}

impl State {
    /// Whom to ask, if asking could free a slot that a request waits for.
    fn obstacle(&self) -> Option<&Rivals> {
        let Tenure { rivals, is_held, elsewhere, .. } = &self.tenure;
        rivals.as_ref().filter(|_| !(self.waiting.is_empty() || (*is_held && elsewhere.is_empty())))
    }
}

impl Backend {
    pub fn set_peers(self: &Arc<Self>, seniors: Vec<Arc<Endpoint>>, rivals: Option<Rivals>) {
        let mut state = self.state.lock();
        let has_moved = state.tenure.seniors.first().map(Arc::as_ptr) != seniors.first().map(Arc::as_ptr);
        if has_moved || rivals.is_none() {
            state.tenure.end();
        }
        if has_moved && !seniors.is_empty() {
            state.waiting.clear();
        }
        (state.tenure.seniors, state.tenure.rivals) = (seniors, rivals);
        self.dispatch(state);
    }

    /// The proxy to forward to. One that cannot be reached is passed over.
    pub fn owner(&self) -> Option<Arc<Endpoint>> {
        self.settings.limit?;
        self.state.lock().tenure.seniors.iter().find(|senior| senior.paused_until().is_none()).cloned()
    }

    /// Gives out no more slots until it has claimed them again. Returns those in use.
    pub fn yield_slots(self: &Arc<Self>) -> Slots {
        let mut state = self.state.lock();
        state.tenure.end();
        self.claim_if_needed(&mut state);
        state.picker.pods.iter().for_each(|pod| pod.disconnect());
        let used = state.pods.values().map(|pod| (pod.uid.clone(), pod.active.load(Relaxed)));
        used.filter(|(_, active)| *active > 0).collect()
    }

    pub(super) fn claim_if_needed(self: &Arc<Self>, state: &mut State) {
        if !state.tenure.is_claiming && state.obstacle().is_some() {
            state.tenure.is_claiming = true;
            tokio::spawn(self.clone().claim());
        }
    }

    async fn claim(self: Arc<Self>) {
        let (mut last, mut backoff) = (Slots::new(), 1);
        while let Some((rivals, term)) = self.begin_claim() {
            let elsewhere = rivals(&self.key).await;
            backoff = if elsewhere == last { MAX_BACKOFF.min(2 * backoff) } else { 1 };
            last.clone_from(&elsewhere);
            self.end_claim(term, elsewhere);
            if self.state.lock().obstacle().is_some() {
                sleep(Duration::from_millis(backoff * fastrand::u64(PAUSE_MS))).await;
            }
        }
    }

    fn begin_claim(&self) -> Option<(Rivals, u64)> {
        let mut state = self.state.lock();
        let rivals = state.obstacle().cloned();
        state.tenure.is_claiming = rivals.is_some();
        Some((rivals?, state.tenure.term))
    }

    fn end_claim(self: &Arc<Self>, term: u64, elsewhere: Slots) {
        let mut state = self.state.lock();
        if state.tenure.term == term {
            (state.tenure.is_held, state.tenure.elsewhere) = (true, elsewhere);
            self.dispatch(state);
        }
    }
}
