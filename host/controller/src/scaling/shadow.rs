//! Runs a second policy beside the live one, and counts where they differ.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use ebb_api::autoscaling::ShadowStatus;
use ebb_sandbox::autoscaler::Scale;
use ebb_scaling::{Conversation, TICK};
use jiff::Timestamp;

use super::{
    Scaler,
    memory::{Memory, stored},
    metrics::Watch,
    pass::{Consultation, Held},
    subject::Subject,
};
use crate::reconcile::BLOCKED_RETRY;

#[derive(Default)]
pub struct Shadow {
    pub policy: String,
    pub conversation: Conversation,
    watch: Watch,
    /// Its last count within the bounds.
    pub count: Option<u32>,
    pub reason: String,
    /// How many pods more than the live policy it wants, and since when.
    difference: Option<(i64, Timestamp)>,
    more_pod_seconds: f64,
    fewer_pod_seconds: f64,
}

impl Scaler {
    /// Returns when to call it next.
    pub(super) async fn shadow(
        &self,
        subject: &Arc<Subject>,
        policy: &str,
        memory: Held,
        live: u32,
    ) -> anyhow::Result<(Held, Option<Duration>)> {
        let (mut memory, wake) = match self.consultation(subject, policy) {
            Some(consultation) => consultation.run(memory, ask).await?,
            None => (memory, Some(TICK)),
        };
        memory.shadow.iter_mut().for_each(|shadow| shadow.compare(live, subject.now));
        Ok((memory, wake))
    }
}

fn ask(consultation: &Consultation, memory: &mut Memory) -> Option<Duration> {
    let (subject, offer) = (&consultation.subject, consultation.offer.as_deref());
    let mut observation = subject.observation(offer, subject.choice.shadow.as_ref()?, memory.startup_ms);
    let shadow = memory.shadow.as_mut()?;
    // It goes on from its own last count, as it would if it were in charge.
    observation.pods.desired = shadow.count.unwrap_or(observation.pods.desired);
    let mut decide = || {
        let policy = consultation.policy().map_err(|cause| anyhow!("{cause}"))?;
        let read = &mut |needs: &_| consultation.read(needs, &mut shadow.watch);
        let advice = shadow.conversation.ask(policy, &mut observation, read)?;
        let Scale::Pods(wish) = advice.scale else { bail!("it hands over to a HorizontalPodAutoscaler") };
        let situation = ebb_scaling::Situation { current: observation.pods.desired, ..consultation.situation() };
        let (count, rule) = situation.limit(wish);
        anyhow::Ok((count, rule.map_or(advice.reason, Into::into), situation.next_call(wish, advice.wake)))
    };
    let (count, reason, wake) = match decide() {
        Ok((count, reason, wake)) => (Some(count), reason, wake),
        Err(error) => (None, format!("it failed: {error:#}"), Some(BLOCKED_RETRY)),
    };
    if count != shadow.count || count.is_none() || shadow.reason.is_empty() {
        (shadow.count, shadow.reason) = (count, reason);
    }
    wake
}

impl Shadow {
    pub fn resume(policy: &str, stored: Option<&ShadowStatus>) -> Self {
        let stored = stored.filter(|stored| stored.policy == policy).cloned().unwrap_or_default();
        Self {
            policy: policy.into(),
            conversation: Conversation::resume(stored.state.unwrap_or_default().0),
            more_pod_seconds: stored.more_pod_seconds as f64,
            fewer_pod_seconds: stored.fewer_pod_seconds as f64,
            ..Self::default()
        }
    }

    fn compare(&mut self, live: u32, now: Timestamp) {
        (self.more_pod_seconds, self.fewer_pod_seconds) = self.totals(now);
        self.difference = self.count.map(|count| (i64::from(count) - i64::from(live), now));
    }

    fn totals(&self, now: Timestamp) -> (f64, f64) {
        let lately = |(pods, since): (i64, Timestamp)| pods as f64 * now.duration_since(since).as_secs_f64().max(0.0);
        let lately = self.difference.map_or(0.0, lately);
        (self.more_pod_seconds + lately.max(0.0), self.fewer_pod_seconds - lately.min(0.0))
    }

    /// Whether the totals grow as time passes.
    pub fn differs(&self) -> bool {
        self.difference.is_some_and(|(pods, _)| pods != 0)
    }

    pub fn status(&self, now: Timestamp) -> ShadowStatus {
        let (more, fewer) = self.totals(now);
        ShadowStatus {
            policy: self.policy.clone(),
            desired_scale: self.count.and_then(|count| count.try_into().ok()),
            reason: self.reason.clone(),
            more_pod_seconds: more as i64,
            fewer_pod_seconds: fewer as i64,
            state: stored(self.conversation.state()),
        }
    }
}
