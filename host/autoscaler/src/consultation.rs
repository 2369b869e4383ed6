//! What one call of a policy needs, on whichever thread it runs.

use std::sync::Arc;

use ebb_kube::queue::yielding;
use ebb_link_server::ObservedLoad;
use ebb_plugins::policies::PolicyPlugin;
use ebb_policy::Readings;
use ebb_sandbox::autoscaler::{Needs, Observation, Policy};
use jiff::Timestamp;

use super::{
    Autoscaler,
    lanes::{Lanes, Turn},
    metrics::{Metrics, Watch},
    snapshot::Snapshot,
};
use crate::context::Context;

pub struct Consultation {
    pub context: Arc<Context>,
    pub snapshot: Arc<Snapshot>,
    pub offer: Option<Arc<PolicyPlugin>>,
    metrics: Arc<Metrics>,
    /// For a call that may be slow.
    turn: Option<Turn>,
}

impl Consultation {
    /// `None` if the policy is busy with other revisions. This one is queued again when its turn comes.
    pub fn begin(scaler: &Autoscaler, lanes: &Arc<Lanes>, snapshot: &Arc<Snapshot>, policy: &str) -> Option<Self> {
        let mut this = Self::new(scaler, snapshot, policy);
        let parameters = snapshot.choice.live.iter().chain(snapshot.choice.shadow.iter().flatten());
        if this.offer.as_ref().is_some_and(|offer| !offer.is_quick(parameters)) {
            let is_urgent = || this.context.links.observe(&snapshot.key, 0).queued > 0;
            this.turn = Some(lanes.enter(policy, &snapshot.key, is_urgent)?);
        }
        Some(this)
    }

    /// For a caller that sees to the turn itself.
    pub fn new(scaler: &Autoscaler, snapshot: &Arc<Snapshot>, policy: &str) -> Self {
        let (context, offer) = (scaler.context.clone(), scaler.context.plugins.policies.get(policy));
        Self { context, metrics: scaler.metrics.clone(), snapshot: snapshot.clone(), offer, turn: None }
    }

    pub async fn run<T: Send + 'static>(self, call: impl FnOnce(&Self) -> T + Send + 'static) -> anyhow::Result<T> {
        let Some(offer) = self.offer.as_ref().filter(|_| self.turn.is_some()) else { return Ok(call(&self)) };
        let (calls, is_third_party) = (self.context.plugins.calls.clone(), offer.callee().is_third_party);
        let slow_call = async move {
            let permit = calls.permit_to_scale(is_third_party, Some(&self.snapshot.key.namespace)).await;
            permit.run(move || call(&self)).await
        };
        Ok(yielding(slow_call).await?)
    }

    /// For the live policy.
    pub fn observation(&self, startup_ms: Option<u32>) -> Observation {
        self.snapshot.observation(self.offer.as_deref(), &self.snapshot.choice.live, startup_ms)
    }

    pub fn policy(&self) -> Result<&Arc<Policy>, &str> {
        self.offer.as_ref().map_or(Err("there is no Plugin of that name"), |offer| offer.policy())
    }

    pub fn read(&self, needs: &Needs, watch: &mut Watch) -> anyhow::Result<Readings> {
        let Snapshot { key, age, now, .. } = &*self.snapshot;
        let metrics = match self.offer.as_ref().filter(|_| !needs.queries.is_empty()) {
            Some(offer) => watch.read(&self.metrics, key, offer, &needs.queries)?,
            None => Vec::new(),
        };
        let age = *age + Timestamp::now().duration_since(*now).unsigned_abs();
        let seconds = needs.history_seconds.min(age.as_secs().try_into().unwrap_or(u32::MAX));
        let ObservedLoad { history, in_flight, queued, .. } = self.context.links.observe(key, seconds);
        Ok(Readings { history, in_flight, queued, metrics })
    }
}
