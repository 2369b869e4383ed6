//! What one call of a policy needs, on whichever thread it runs.

use std::sync::Arc;

use ebb_policy::Readings;
use ebb_sandbox::autoscaler::{Needs, Observation, Policy};
use jiff::Timestamp;

use super::{
    Scaler,
    lanes::{Lanes, Turn},
    metrics::{Metrics, Watch},
    subject::Subject,
};
use crate::{Controller, hub::Observed, policies::Offer, queue::yielding};

pub struct Consultation {
    pub controller: Arc<Controller>,
    pub subject: Arc<Subject>,
    pub offer: Option<Arc<Offer>>,
    metrics: Arc<Metrics>,
    /// For a call that may be slow.
    turn: Option<Turn>,
}

impl Consultation {
    /// `None` if the policy is busy with other revisions. This one is queued again when its turn comes.
    pub fn begin(scaler: &Scaler, lanes: &Arc<Lanes>, subject: &Arc<Subject>, policy: &str) -> Option<Self> {
        let mut this = Self::new(scaler, subject, policy);
        let parameters = subject.choice.live.iter().chain(subject.choice.shadow.iter().flatten());
        if this.offer.as_ref().is_some_and(|offer| !offer.is_quick(parameters)) {
            let is_urgent = || this.controller.hub.observe(&subject.key, 0).queued > 0;
            this.turn = Some(lanes.enter(policy, &subject.key, is_urgent)?);
        }
        Some(this)
    }

    /// For a caller that sees to the turn itself.
    pub fn new(scaler: &Scaler, subject: &Arc<Subject>, policy: &str) -> Self {
        let (controller, offer) = (scaler.controller.clone(), scaler.controller.policies.get(policy));
        Self { controller, metrics: scaler.metrics.clone(), subject: subject.clone(), offer, turn: None }
    }

    pub async fn run<T: Send + 'static>(self, call: impl FnOnce(&Self) -> T + Send + 'static) -> anyhow::Result<T> {
        let Some(offer) = self.offer.as_ref().filter(|_| self.turn.is_some()) else { return Ok(call(&self)) };
        let (calls, is_third_party) = (self.controller.plugins.calls.clone(), offer.callee().is_third_party);
        let slow_call = async move {
            let permit = calls.permit_to_scale(is_third_party, Some(&self.subject.key.namespace)).await;
            permit.run(move || call(&self)).await
        };
        Ok(yielding(slow_call).await?)
    }

    /// For the live policy.
    pub fn observation(&self, startup_ms: Option<u32>) -> Observation {
        self.subject.observation(self.offer.as_deref(), &self.subject.choice.live, startup_ms)
    }

    pub fn policy(&self) -> Result<&Arc<Policy>, &str> {
        self.offer.as_ref().map_or(Err("there is no Plugin of that name"), |offer| offer.policy())
    }

    pub fn read(&self, needs: &Needs, watch: &mut Watch) -> anyhow::Result<Readings> {
        let Subject { key, age, now, .. } = &*self.subject;
        let metrics = match self.offer.as_ref().filter(|_| !needs.queries.is_empty()) {
            Some(offer) => watch.read(&self.metrics, key, offer, &needs.queries)?,
            None => Vec::new(),
        };
        let age = *age + Timestamp::now().duration_since(*now).unsigned_abs();
        let seconds = needs.history_seconds.min(age.as_secs().try_into().unwrap_or(u32::MAX));
        let Observed { history, in_flight, queued, .. } = self.controller.hub.observe(key, seconds);
        Ok(Readings { history, in_flight, queued, metrics })
    }
}
