//! One decision for one revision.

use std::{sync::Arc, time::Duration};

use ebb_api::status::Verdict;
use ebb_cache::Key;
use ebb_sandbox::autoscaler::{Needs, Scale};
use ebb_scaling::{Readings, Situation, TICK};
use kube::ResourceExt;
use serde_json::json;
use tokio::{sync::OwnedMutexGuard, task::spawn_blocking};

use super::{
    Scaler, horizontal,
    lanes::Turn,
    memory::Memory,
    metrics::{Metrics, Watch},
    status::Decided,
    subject::Subject,
};
use crate::{Controller, hub::Observed, policies::Offer, queue::Outcome};

/// Of two ready pods, a ReplicaSet removes the one with the lower cost.
const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// Ticks fall on a grid of this spacing, so that many revisions share one waking of the process.
const GRID_MS: u64 = 250;

const NO_HORIZONTAL: &str = "it hands over to a HorizontalPodAutoscaler, and only Kubernetes has those";

pub type Held = OwnedMutexGuard<Memory>;

/// What a policy's call needs, on whichever thread it runs.
pub struct Consultation {
    controller: Arc<Controller>,
    metrics: Arc<Metrics>,
    pub subject: Arc<Subject>,
    pub offer: Option<Arc<Offer>>,
    /// For a call that may be slow.
    turn: Option<Turn>,
}

impl Scaler {
    pub(super) async fn scale(&self, key: &Key) -> Outcome {
        let Some(subject) = Subject::find(&self.controller, key).map(Arc::new) else {
            self.memories.lock().remove(key);
            return Ok(None);
        };
        let Some(consultation) = self.consultation(&subject, subject.policy(&subject.choice.live)) else {
            return Ok(Some(TICK));
        };
        let memory = self.memories.lock().entry(key.clone()).or_default().clone();
        let mut memory = memory.lock_owned().await;
        memory.follow(&subject);
        let (mut memory, advice) = consultation.run(memory, Consultation::advise).await?;

        let load = self.controller.hub.observe(key, 0);
        let situation = subject.situation(&load, self.controller.hub.hears_every_proxy());
        let failure = advice.failure.map(|cause| {
            let message = format!("The policy {} failed, so the default policy decides: {cause}", memory.policy);
            Verdict::failed("PolicyFailed", message)
        });
        let trouble = failure.or_else(|| memory.watch.trouble());
        let (decided, next_call) = match advice.scale {
            Scale::Pods(wish) => {
                let (count, rule) = situation.limit(wish);
                horizontal::take_back(&self.controller.cluster, &subject).await?;
                self.resize(&subject, count, &load).await?;
                let reason = rule.map_or(advice.reason, Into::into);
                (Decided { count, reason, trouble }, situation.next_call(wish, advice.wake))
            }
            Scale::Delegate(wanted) => {
                let (count, problem) = horizontal::hand_over(self, &subject, &situation, &wanted).await?;
                let retry = problem.is_some().then_some(crate::reconcile::BLOCKED_RETRY);
                (Decided { count, reason: advice.reason, trouble: problem.or(trouble) }, soonest([advice.wake, retry]))
            }
        };

        let mut shadow_call = None;
        if let Some(annotations) = &subject.choice.shadow {
            (memory, shadow_call) = self.shadow(&subject, subject.policy(annotations), memory, decided.count).await?;
        }
        let recheck = self.report(&subject, &mut memory, &situation, decided, &load).await?;
        let overdue = subject.deadline().checked_sub(subject.age).filter(|_| !situation.is_initialized());
        let on_grid = TICK - Duration::from_millis(subject.now.as_millisecond().unsigned_abs() % GRID_MS);
        Ok(soonest([next_call, shadow_call, recheck, overdue]).map(|wait| if wait == TICK { on_grid } else { wait }))
    }

    /// `None` if the policy is busy with other revisions. This one is queued again when its turn comes.
    pub(super) fn consultation(&self, subject: &Arc<Subject>, policy: &str) -> Option<Consultation> {
        let (controller, offer) = (self.controller.clone(), self.controller.policies.get(policy));
        let is_urgent = || controller.hub.observe(&subject.key, 0).queued > 0;
        let turn = match offer.as_ref().is_none_or(|offer| offer.is_quick()) {
            true => None,
            false => Some(self.lanes.enter(policy, &subject.key, is_urgent)?),
        };
        Some(Consultation { controller, metrics: self.metrics.clone(), subject: subject.clone(), offer, turn })
    }

    pub(super) async fn resize(&self, subject: &Subject, count: u32, load: &Observed) -> kube::Result<()> {
        let (cluster, serving) = (&self.controller.cluster, &subject.serving);
        let Some(deployment) = subject.deployment.as_ref().filter(|_| subject.replicas() != Some(count)) else {
            return Ok(());
        };
        for pod in serving.iter().filter(|_| (1..serving.len()).contains(&(count as usize))) {
            let cost = if load.busy.contains(pod.id()) { "1" } else { "0" };
            if pod.annotations().get(DELETION_COST).map_or("0", String::as_str) != cost {
                cluster
                    .patch(&cluster.pods, &**pod, json!({"metadata": {"annotations": {DELETION_COST: cost}}}))
                    .await?;
            }
        }
        cluster.patch(&cluster.deployments, &**deployment, json!({"spec": {"replicas": count}})).await?;
        Ok(())
    }
}

impl Consultation {
    pub async fn run<T: Send + 'static>(
        self,
        mut memory: Held,
        call: impl FnOnce(&Self, &mut Memory) -> T + Send + 'static,
    ) -> anyhow::Result<(Held, T)> {
        let is_quick = self.turn.is_none();
        let call = move || {
            let answer = call(&self, &mut memory);
            (memory, answer)
        };
        Ok(if is_quick { call() } else { spawn_blocking(call).await? })
    }

    pub fn policy(&self) -> Result<&Arc<ebb_sandbox::autoscaler::Policy>, &str> {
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

    pub fn situation(&self) -> Situation {
        let hub = &self.controller.hub;
        self.subject.situation(&hub.observe(&self.subject.key, 0), hub.hears_every_proxy())
    }

    fn advise(&self, memory: &mut Memory) -> ebb_scaling::Advice {
        let Self { controller, subject, offer, .. } = self;
        let mut observation = subject.observation(offer.as_deref(), &subject.choice.live, memory.startup_ms);
        let Memory { advisor, watch, .. } = memory;
        advisor.own.no_delegation = controller.site.is_alone.then_some(NO_HORIZONTAL);
        let mut has_queries = false;
        let advice = advisor.advise(self.policy(), &controller.policies.kpa, &mut observation, |needs| {
            has_queries |= !needs.queries.is_empty();
            self.read(needs, watch)
        });
        if advice.failure.is_none() && !has_queries {
            *watch = Watch::default();
        }
        advice
    }
}

fn soonest<const N: usize>(waits: [Option<Duration>; N]) -> Option<Duration> {
    waits.into_iter().flatten().min()
}
