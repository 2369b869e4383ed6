//! Calls a second policy after each live decision, and reports what it would do. No live decision waits for that call.

use std::{sync::Arc, time::Duration};

use anyhow::bail;
use ebb_api::status::HasConditions;
use ebb_kube::{
    Key,
    queue::{BLOCKED_RETRY, ReconcileResult, without_worker_slot},
};
use ebb_policy::{Constraints, Recommendation, Session, TICK};
use ebb_sandbox::autoscaler::Scale;

use crate::{
    caller::{PolicyCaller, observation},
    clock::Clock,
    context::Context,
    entry::{Entry, ShadowSession},
    limiter::CallLimiter,
    plan::{StatusUpdate, basic_constraints},
    queries::Queries,
    snapshot::Snapshot,
    status_writer::StatusWriter,
    store::Store,
};

pub struct Shadows {
    pub caller: Arc<PolicyCaller>,
    /// Not the live policies' limiter.
    pub limiter: Arc<CallLimiter>,
    pub store: Arc<Store>,
    pub status_writer: Arc<StatusWriter>,
    pub clock: Clock,
}

impl Shadows {
    pub async fn compare(&self, key: &Key) -> ReconcileResult {
        let Context { cluster, links, plugins, .. } = &*self.caller.context;
        let snapshot = Snapshot::at(cluster, links, key, (self.clock)());
        let Some((snapshot, shared)) = snapshot.zip(self.store.get(key)) else { return Ok(None) };
        let Some((policy, annotations)) = snapshot.shadow_policy().zip(snapshot.selection.shadow.as_ref()) else {
            return Ok(None);
        };

        let mut entry = shared.lock().await;
        let Entry { state, shadow_session, .. } = &mut *entry;
        let Some(shadow) = state.shadow.as_ref().filter(|shadow| shadow.policy == policy) else { return Ok(None) };
        let (plugin, is_urgent) = (plugins.policies.get(policy), || links.observe(key, 0).queued > 0);
        let Some(permit) = self.limiter.try_acquire(plugin.as_deref(), &snapshot, is_urgent) else {
            return Ok(Some(TICK));
        };
        let mut session = shadow_session.take().unwrap_or_else(|| {
            Box::new(ShadowSession {
                session: Session::resume(shadow.policy_state.clone()),
                queries: Queries::default(),
                responses: None,
            })
        });
        let mut observation = observation(plugin.as_deref(), &snapshot, annotations, state.startup_ms);
        // The shadow goes on from its last count, as it would if it were live.
        let current = shadow.count().unwrap_or(observation.pods.desired);
        observation.pods.desired = current;
        let is_waking = state.standby.is_waking(&snapshot);
        drop(entry);

        let caller = self.caller.clone();
        let call = permit.run(move || {
            let answer = caller.call_shadow(plugin.as_deref(), &snapshot, &mut observation, &mut session, is_waking);
            (answer, snapshot, session)
        });
        let (answer, snapshot, session) = without_worker_slot(call).await?;
        let (is_load_known, load) = (links.is_every_proxy_reporting(), links.observe(key, 0));
        let has_requests = load.in_flight > 0 || load.queued > 0;
        let constraints = Constraints { current, ..basic_constraints(&snapshot, has_requests, is_load_known) };
        let (count, reason, next_call) = match answer.and_then(|answer| constrain(answer, &constraints)) {
            Ok((count, reason, next_call)) => (Some(count), reason, next_call),
            Err(error) => (None, format!("it failed: {error:#}"), Some(BLOCKED_RETRY)),
        };

        let (mut entry, now) = (shared.lock().await, (self.clock)());
        let Entry { state, shadow_session, event_slot, .. } = &mut *entry;
        // Another shadow may have been chosen during the call.
        let shadow = state.shadow.as_mut().filter(|shadow| snapshot.shadow_policy() == Some(&shadow.policy));
        let Some(shadow) = shadow else { return Ok(None) };
        shadow.policy_state = session.session.state().to_vec();
        *shadow_session = Some(session);
        if shadow.set_answer(count, reason, now)
            && let Some(autoscaler) = cluster.autoscalers.get(key)
        {
            let update = StatusUpdate::new(&autoscaler, autoscaler.cloned_status(), state, now);
            self.status_writer.write(&autoscaler, &snapshot.revision, update, event_slot).await?;
        }
        self.store.save_later(key);
        Ok(next_call)
    }
}

/// Returns the count, the reason, and when to call again.
fn constrain(answer: Recommendation, constraints: &Constraints) -> anyhow::Result<(u32, String, Option<Duration>)> {
    let Scale::Pods(wanted) = answer.scale else { bail!("it hands over to a HorizontalPodAutoscaler") };
    let (count, rule) = constraints.limit(wanted);
    Ok((count, rule.map_or(answer.reason, Into::into), constraints.next_call(wanted, answer.wake)))
}
