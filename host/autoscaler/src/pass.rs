//! One decision for one revision.

use std::{sync::Arc, time::Duration};

use ebb_api::status::{Condition, HasConditions};
use ebb_kube::{
    Key,
    queue::{BLOCKED_RETRY, Outcome, soonest},
};
use ebb_link_server::ObservedLoad;
use ebb_plugins::policies::STILL_LOADING;
use ebb_policy::{Advice, Situation, TICK};
use ebb_sandbox::autoscaler::{Observation, Scale};

use super::{
    Autoscaler, consultation::Consultation, horizontal, memory::Memory, metrics::Watch, snapshot::Snapshot,
    status::Decided, ticks::Steady, unrouted,
};

const NO_HORIZONTAL: &str = "it hands over to a HorizontalPodAutoscaler, and only Kubernetes has those";

/// A policy that takes longer would delay the other revisions in a batch of ticks.
const QUICK_CALL: Duration = Duration::from_millis(100);

impl Autoscaler {
    pub(super) async fn scale(&self, key: &Key) -> Outcome {
        let cluster = &self.context.cluster;
        let Some(snapshot) = Snapshot::find(&self.context, key).map(Arc::new) else {
            let gone = self.memories.lock().remove(key);
            if let Some(memory) = gone {
                memory.lock().await.steady = None;
            }
            return Ok(None);
        };
        let shared = self.memories.lock().entry(key.clone()).or_default().clone();
        let mut memory = shared.clone().lock_owned().await;
        memory.steady = None;
        memory.follow(&snapshot);
        let has_advice = std::mem::take(&mut memory.is_advice_new);
        let consultation =
            if has_advice { None } else { Consultation::begin(self, &self.lanes, &snapshot, &memory.policy) };
        // A revision that waits for its turn still gets its first pods, and its status.
        let its_turn = consultation.is_none().then_some(if has_advice { Duration::ZERO } else { TICK });
        let began = tokio::time::Instant::now();
        if let Some(consultation) = consultation {
            let ask = |consultation: &Consultation| {
                let mut observation = consultation.observation(memory.startup_ms);
                memory.advice = Some(advise(consultation, &mut observation, &mut memory));
                memory
            };
            memory = consultation.run(ask).await?;
        }
        let is_quick = began.elapsed() < QUICK_CALL;
        let is_loading = memory.advice.as_ref().is_some_and(|advice| advice.failure.as_deref() == Some(STILL_LOADING));
        if (is_loading || memory.advice.is_none()) && horizontal::existing(cluster, &snapshot).is_some() {
            return Ok(Some(TICK));
        }

        let load = self.context.links.observe(key, 0);
        let (situation, next_retry) = self.situation(&snapshot, &mut memory, &load);
        let Advice { scale, reason, wake, failure } = memory.advice.clone().unwrap_or_else(|| Advice {
            scale: Scale::Pods(situation.current),
            reason: "its policy is busy".into(),
            wake: None,
            failure: None,
        });
        let (scale, reason) = match situation.is_abandoned {
            true => (Scale::Pods(0), "no Route uses the revision".into()),
            false => (scale, reason),
        };
        let trouble = failure.map(|cause| fallback(&memory.policy, &cause)).or_else(|| memory.watch.trouble());
        let is_unopposed = matches!(scale, Scale::Pods(wish) if situation.limit(wish).0 == situation.bounded(wish));
        let is_steady = is_unopposed && wake == Some(TICK) && trouble.is_none() && memory.shadow.is_none() && is_quick;
        let (decided, next_call) = match scale {
            Scale::Pods(wish) => {
                let wish = if is_loading && !situation.is_abandoned { wish.max(situation.current) } else { wish };
                let (count, rule) = situation.limit(wish);
                horizontal::take_back(cluster, &snapshot).await?;
                self.resize(&snapshot, count, &load).await?;
                (Decided { count, reason: rule.map_or(reason, Into::into), trouble }, situation.next_call(wish, wake))
            }
            Scale::Delegate(wanted) => {
                let (count, problem) = horizontal::hand_over(self, &snapshot, &situation, &wanted).await?;
                let retry = problem.is_some().then_some(BLOCKED_RETRY);
                (Decided { count, reason, trouble: problem.or(trouble) }, soonest([wake, retry]))
            }
        };

        let is_steady = is_steady && decided.count == situation.current && situation.is_initialized();
        if let Some(shadow) = &mut memory.shadow {
            shadow.compare(decided.count, snapshot.now);
            self.shadows.add(key.clone());
        }
        let recheck = self.report(&snapshot, &mut memory, &situation, decided, &load).await?;
        let overdue = snapshot.deadline().checked_sub(snapshot.waited()).filter(|_| !situation.is_initialized());
        if is_steady && its_turn.is_none() && recheck.is_none() && next_retry.is_none() {
            let consultation = Consultation::new(self, &snapshot, &memory.policy);
            let (observation, due) =
                (consultation.observation(memory.startup_ms), self.ticks.add(&memory.policy, (key.clone(), shared)));
            memory.steady = Some(Steady { consultation, observation, due });
            return Ok(None);
        }
        Ok(soonest([next_call, its_turn, recheck, overdue, next_retry]))
    }

    /// Also returns when a failing or unrouted revision needs another look.
    fn situation(
        &self,
        snapshot: &Snapshot,
        memory: &mut Memory,
        load: &ObservedLoad,
    ) -> (Situation, Option<Duration>) {
        let links = &self.context.links;
        let mut situation = snapshot.situation(load, links.hears_every_proxy());
        let is_blocked = snapshot.is_blocked() && !snapshot.is_pending();
        let (is_turn, change) = memory.retries.follow(snapshot.waited(), snapshot.deadline(), is_blocked);
        // No Route waits for it, so between its tries it holds nothing.
        let is_on_trial = snapshot.is_pending() && !situation.is_initialized() && !situation.has_requests;
        memory.retries.has_filled_quota |= is_on_trial && snapshot.has_filled_quota();
        let is_cut_short = memory.retries.has_filled_quota && snapshot.waited() < snapshot.deadline();
        if is_on_trial && (!is_turn || is_cut_short) {
            unrouted::lift_min_scale(&mut situation.bounds);
            return (Situation { is_abandoned: true, is_overdue: false, ..situation }, Some(change));
        }
        if !snapshot.is_reachable() {
            let is_abandoned = unrouted::is_abandoned(snapshot, &situation, links);
            return (Situation { is_abandoned, ..situation }, (!is_abandoned).then_some(TICK));
        }
        if situation.has_requests {
            memory.retries.requested = Some(snapshot.now);
        }
        let recovery = snapshot.time_to_recover(memory.retries.requested).filter(|_| situation.was_initialized);
        let (is_turn, change) = recovery.map_or((is_turn, change), |left| (true, left));
        let is_failing = snapshot.is_failing(&situation);
        // A failed revision is Ready again only once a pod has stayed up.
        let is_recovering = snapshot.revision.has_failed() && !snapshot.serving.is_empty();
        let warming = self.context.warmups.pods_for(&snapshot.key).map(|pods| (pods, "traffic is about to move here"));
        let trying = ((is_failing && is_turn) || is_recovering).then_some((1, "trying to start a pod"));
        let situation =
            Situation { passing_floor: warming.or(trying), is_resting: is_failing && !is_turn, ..situation };
        (situation, (is_failing || is_on_trial).then_some(change))
    }

    pub(super) async fn resize(&self, snapshot: &Snapshot, count: u32, load: &ObservedLoad) -> kube::Result<()> {
        let Some(resize) = snapshot.target.plan_resize(count, &load.busy) else { return Ok(()) };
        snapshot.target.resize(&self.context.cluster, &resize).await
    }
}

pub fn advise(consultation: &Consultation, observation: &mut Observation, memory: &mut Memory) -> Advice {
    let context = &consultation.context;
    let Memory { advisor, watch, .. } = memory;
    advisor.own.no_delegation = (!context.cluster.environment.capabilities.has_hpas).then_some(NO_HORIZONTAL);
    let mut has_queries = false;
    let advice = advisor.advise(consultation.policy(), &context.plugins.policies.kpa, observation, |needs| {
        has_queries |= !needs.queries.is_empty();
        consultation.read(needs, watch)
    });
    if (advice.failure.is_none() && !has_queries) || consultation.policy().is_err() {
        *watch = Watch::default();
    }
    advice
}

fn fallback(policy: &str, cause: &str) -> Condition {
    match cause {
        STILL_LOADING => {
            Condition::waiting("Loading", format!("Until the policy {policy} has loaded, no pod is removed."))
        }
        _ => Condition::failed(
            "PolicyFailed",
            format!("The policy {policy} failed, so the default policy decides: {cause}"),
        ),
    }
}
