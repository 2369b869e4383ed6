//! Runs a second policy beside the live one, and counts where they differ. No live decision waits for its call.

use std::{sync::Arc, time::Duration};

use anyhow::{anyhow, bail};
use ebb_api::{Entries, autoscaling::ShadowStatus, status::HasConditions};
use ebb_kube::{
    Key,
    queue::{BLOCKED_RETRY, Outcome},
};
use ebb_policy::{Conversation, Situation, TICK};
use ebb_sandbox::autoscaler::Scale;
use jiff::Timestamp;

use super::{Autoscaler, consultation::Consultation, memory::stored, metrics::Watch, snapshot::Snapshot};

#[derive(Default)]
pub struct Shadow {
    pub policy: String,
    pub state: Vec<u8>,
    /// Taken out during a call.
    session: Option<Session>,
    /// Its last count within the bounds, unless it failed, and why.
    answer: Option<(Option<u32>, String)>,
    /// The live count, as of when the totals were last brought up to date.
    live: Option<(u32, Timestamp)>,
    more_pod_seconds: f64,
    fewer_pod_seconds: f64,
}

struct Session {
    conversation: Conversation,
    watch: Watch,
}

impl Autoscaler {
    pub(super) async fn shadow(&self, key: &Key) -> Outcome {
        let memory = self.memories.lock().get(key).cloned();
        let Some((snapshot, memory)) = Snapshot::find(&self.context, key).map(Arc::new).zip(memory) else {
            return Ok(None);
        };
        let Some(annotations) = snapshot.choice.shadow.clone() else { return Ok(None) };
        let policy = snapshot.policy(&annotations).to_owned();
        let is_it = |shadow: &&mut Shadow| shadow.policy == policy;

        let mut held = memory.lock().await;
        let startup_ms = held.startup_ms;
        let Some(shadow) = held.shadow.as_mut().filter(is_it) else { return Ok(None) };
        let Some(consultation) = Consultation::begin(self, &self.shadow_lanes, &snapshot, &policy) else {
            return Ok(Some(TICK));
        };
        let resume = || Session { conversation: Conversation::resume(shadow.state.clone()), watch: Watch::default() };
        let (mut session, last) = (shadow.session.take().unwrap_or_else(resume), shadow.count());
        drop(held);
        let call =
            move |consultation: &Consultation| (session.ask(consultation, &annotations, last, startup_ms), session);
        let (answer, session) = consultation.run(call).await?;

        let (mut held, now) = (memory.lock().await, Timestamp::now());
        let Some(shadow) = held.shadow.as_mut().filter(is_it) else { return Ok(None) };
        (shadow.state, shadow.session) = (session.conversation.state().to_vec(), Some(session));
        let (count, reason, wake) = match answer {
            Ok((count, reason, wake)) => (Some(count), reason, wake),
            Err(error) => (None, format!("it failed: {error:#}"), Some(BLOCKED_RETRY)),
        };
        if shadow.answer.as_ref().is_none_or(|known| known.0 != count || (count.is_none() && known.1 != reason)) {
            shadow.live.into_iter().for_each(|(live, _)| shadow.compare(live, now));
            shadow.answer = Some((count, reason));
            if let Some(autoscaler) = self.context.cluster.autoscalers.get(key) {
                self.write(&autoscaler, &snapshot.revision, &mut held, autoscaler.next_status()).await?;
            }
        }
        self.unsaved.lock().insert(key.clone());
        Ok(wake)
    }
}

impl Session {
    /// Returns the count, the reason, and when to ask again.
    fn ask(
        &mut self,
        consultation: &Consultation,
        annotations: &Entries,
        last: Option<u32>,
        startup_ms: Option<u32>,
    ) -> anyhow::Result<(u32, String, Option<Duration>)> {
        let Consultation { context, snapshot, offer, .. } = consultation;
        let mut observation = snapshot.observation(offer.as_deref(), annotations, startup_ms);
        // It goes on from its own last count, as it would if it were in charge.
        observation.pods.desired = last.unwrap_or(observation.pods.desired);
        let policy = consultation.policy().map_err(|cause| anyhow!("{cause}"))?;
        let advice =
            self.conversation.ask(policy, &mut observation, &mut |needs| consultation.read(needs, &mut self.watch))?;
        let Scale::Pods(wish) = advice.scale else { bail!("it hands over to a HorizontalPodAutoscaler") };
        let situation = snapshot.situation(&context.links.observe(&snapshot.key, 0), context.links.hears_every_proxy());
        let situation = Situation { current: observation.pods.desired, ..situation };
        let (count, rule) = situation.limit(wish);
        Ok((count, rule.map_or(advice.reason, Into::into), situation.next_call(wish, advice.wake)))
    }
}

impl Shadow {
    pub fn resume(policy: &str, stored: Option<&ShadowStatus>) -> Self {
        let mut shadow = Self { policy: policy.into(), ..Self::default() };
        if let Some(stored) = stored.filter(|stored| stored.policy == policy).cloned() {
            shadow.state = stored.state.unwrap_or_default().0;
            shadow.answer = Some((stored.desired_scale.map(i32::unsigned_abs), stored.reason));
            shadow.more_pod_seconds = stored.more_pod_seconds as f64;
            shadow.fewer_pod_seconds = stored.fewer_pod_seconds as f64;
        }
        shadow
    }

    /// Notes the live count.
    pub fn compare(&mut self, live: u32, now: Timestamp) {
        (self.more_pod_seconds, self.fewer_pod_seconds) = self.totals(now);
        self.live = Some((live, now));
    }

    /// Whether the totals grow as time passes.
    pub fn differs(&self) -> bool {
        self.count().zip(self.live).is_some_and(|(own, (live, _))| own != live)
    }

    /// `None` before its first answer.
    pub fn status(&self, now: Timestamp) -> Option<ShadowStatus> {
        let ((count, reason), (more, fewer)) = (self.answer.clone()?, self.totals(now));
        Some(ShadowStatus {
            policy: self.policy.clone(),
            desired_scale: count.and_then(|count| count.try_into().ok()),
            reason,
            more_pod_seconds: more as i64,
            fewer_pod_seconds: fewer as i64,
            state: stored(&self.state),
        })
    }

    fn count(&self) -> Option<u32> {
        self.answer.as_ref()?.0
    }

    fn totals(&self, now: Timestamp) -> (f64, f64) {
        let lately = self.count().zip(self.live).map_or(0.0, |(own, (live, since))| {
            (f64::from(own) - f64::from(live)) * now.duration_since(since).as_secs_f64().max(0.0)
        });
        (self.more_pod_seconds + lately.max(0.0), self.fewer_pod_seconds - lately.min(0.0))
    }
}
