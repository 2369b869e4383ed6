//! What one call of a policy needs, on whichever thread it runs.

use std::sync::Arc;

use ebb_sandbox::autoscaler::{Needs, Policy};
use ebb_scaling::Readings;
use tokio::task::spawn_blocking;

use super::{
    Scaler,
    lanes::{Lanes, Turn},
    metrics::{Metrics, Watch},
    subject::Subject,
};
use crate::{Controller, hub::Observed, policies::Offer};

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
        let (controller, offer) = (scaler.controller.clone(), scaler.controller.policies.get(policy));
        let is_urgent = || controller.hub.observe(&subject.key, 0).queued > 0;
        let turn = match offer.as_ref().is_none_or(|offer| offer.is_quick()) {
            true => None,
            false => Some(lanes.enter(policy, &subject.key, is_urgent)?),
        };
        Some(Self { controller, metrics: scaler.metrics.clone(), subject: subject.clone(), offer, turn })
    }

    pub async fn run<T: Send + 'static>(self, call: impl FnOnce(&Self) -> T + Send + 'static) -> anyhow::Result<T> {
        Ok(if self.turn.is_none() { call(&self) } else { spawn_blocking(move || call(&self)).await? })
    }

    pub fn policy(&self) -> Result<&Arc<Policy>, &str> {
        self.offer.as_ref().map_or(Err("there is no Plugin of that name"), |offer| offer.policy())
    }

    pub fn read(&self, needs: &Needs, watch: &mut Watch) -> anyhow::Result<Readings> {
        let Subject { key, age, .. } = &*self.subject;
        let metrics = match self.offer.as_ref().filter(|_| !needs.queries.is_empty()) {
            Some(offer) => watch.read(&self.metrics, key, offer, &needs.queries)?,
            None => Vec::new(),
        };
        let seconds = needs.history_seconds.min(age.as_secs().try_into().unwrap_or(u32::MAX));
        let Observed { history, in_flight, queued, .. } = self.controller.hub.observe(key, seconds);
        Ok(Readings { history, in_flight, queued, metrics })
    }
}
