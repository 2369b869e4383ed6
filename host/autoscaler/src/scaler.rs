//! Scales one revision: takes a snapshot, calls the policy, makes a plan, and applies it.

use std::sync::Arc;

use ebb_api::status::Condition;
use ebb_kube::{
    Cluster, Key,
    queue::{Queue, ReconcileResult, without_worker_slot},
};
use tokio::{sync::OwnedMutexGuard, time::Instant};

use crate::{
    batches::Batches,
    caller::{PolicyCaller, observation, outcome_after},
    clock::Clock,
    context::Context,
    entry::{BatchedCall, Entry},
    limiter::CallLimiter,
    plan::{CallOutcome, Plan, Requeue, plan},
    snapshot::Snapshot,
    status_writer::StatusWriter,
    store::Store,
};

pub struct Scaler {
    pub caller: Arc<PolicyCaller>,
    pub limiter: Arc<CallLimiter>,
    pub store: Arc<Store>,
    pub status_writer: Arc<StatusWriter>,
    pub batches: Arc<Batches>,
    pub shadow_queue: Arc<Queue<Key>>,
    pub clock: Clock,
}

impl Scaler {
    pub async fn scale(&self, key: &Key) -> ReconcileResult {
        let Context { cluster, links, plugins, .. } = &*self.caller.context;
        let shared = self.store.get_or_insert(key);
        // Locked first, so that the snapshot has the status that the last holder of the lock wrote.
        let mut entry = shared.clone().lock_owned().await;
        entry.batched = None;
        let Some(snapshot) = Snapshot::at(cluster, links, key, (self.clock)()) else {
            self.store.remove(key);
            self.caller.reservations.set_goal(key, None);
            return Ok(None);
        };
        entry.sync(&snapshot);
        let (snapshot, mut entry, call) = self.call_policy(snapshot, entry).await?;

        let inputs = self.caller.plan_inputs(&snapshot, &entry, call);
        let mut planned = plan(&snapshot, &inputs, &mut entry.state)?;
        self.caller.reservations.set_goal(key, planned.reservation.take());
        let hpa_refusal = apply_scale(cluster, &snapshot, &mut planned).await?;
        // The status reports a refusal, which only the write could reveal.
        if entry.state.hpa_refusal != hpa_refusal {
            entry.state.hpa_refusal = hpa_refusal;
            planned = plan(&snapshot, &inputs, &mut entry.state)?;
        }
        if planned.call_shadow {
            self.shadow_queue.add(key.clone());
        }
        if let Some(update) = planned.status {
            self.status_writer.write(&snapshot.autoscaler, &snapshot.revision, update, &mut entry.event_slot).await?;
            let state = &mut entry.state;
            (state.status_written, state.session.recorded) = (Some(snapshot.now), None);
        }
        entry.state.session.has_changed = false;
        if planned.has_unsaved_state {
            self.store.save_later(key);
        }

        match planned.requeue {
            Requeue::OnChange => Ok(None),
            Requeue::After(delay) => Ok(Some(delay)),
            Requeue::InBatch => {
                let plugin = plugins.policies.get(&entry.state.policy);
                let observation =
                    observation(plugin.as_deref(), &snapshot, &snapshot.selection.live, entry.state.startup_ms);
                let due = self.batches.schedule.add(&entry.state.policy, (key.clone(), Arc::downgrade(&shared)));
                entry.batched = Some(Box::new(BatchedCall { snapshot, plugin, observation, due }));
                Ok(None)
            }
        }
    }

    /// The snapshot and the entry travel to the blocking pool, and come back.
    async fn call_policy(
        &self,
        snapshot: Snapshot,
        mut entry: OwnedMutexGuard<Entry>,
    ) -> anyhow::Result<(Snapshot, OwnedMutexGuard<Entry>, CallOutcome)> {
        if std::mem::take(&mut entry.has_batch_result) {
            return Ok((snapshot, entry, CallOutcome::FromBatch));
        }
        let Context { links, plugins, .. } = &*self.caller.context;
        let plugin = plugins.policies.get(&entry.state.policy);
        let is_urgent = || {
            let load = links.observe(&snapshot.key, 0);
            load.queued > 0 || (load.in_flight > 0 && entry.state.standby.is_waking(&snapshot))
        };
        let Some(permit) = self.limiter.try_acquire(plugin.as_deref(), &snapshot, is_urgent) else {
            return Ok((snapshot, entry, CallOutcome::Deferred));
        };
        let (caller, started) = (self.caller.clone(), Instant::now());
        let call = permit.run(move || {
            let plugin = plugin.as_deref();
            let mut observation = observation(plugin, &snapshot, &snapshot.selection.live, entry.state.startup_ms);
            caller.call_live(plugin, &snapshot, &mut observation, &mut entry);
            (snapshot, entry, outcome_after(started.elapsed()))
        });
        Ok(without_worker_slot(call).await?)
    }
}

/// Makes the plan's writes that come before the status. Returns why the HorizontalPodAutoscaler was refused, if it was.
async fn apply_scale(cluster: &Cluster, snapshot: &Snapshot, plan: &mut Plan) -> anyhow::Result<Option<Condition>> {
    if let Some(hpa) = snapshot.hpa.as_ref().filter(|_| plan.delete_hpa) {
        cluster.hpas.delete(hpa).await?;
    }
    if let Some(resize) = &plan.resize {
        snapshot.target.resize(cluster, resize).await?;
    }
    let Some(hpa) = plan.apply_hpa.take() else { return Ok(None) };
    Ok(cluster.hpas.apply_child(hpa).await?.err())
}
