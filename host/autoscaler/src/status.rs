//! Writes a decision into the PodAutoscaler, and into events.

use std::time::{Duration, Instant};

use ebb_api::{
    autoscaling::{
        ACTIVE, KPA, POLICY_HEALTHY, PodAutoscaler, PodAutoscalerStatus, SCALE_TARGET_INITIALIZED, TIMED_OUT,
    },
    serving::Revision,
    status::{Condition, HasConditions},
};
use ebb_kube::events::Severity;
use ebb_link_server::ObservedLoad;
use ebb_policy::{Recording, Situation, TICK};
use jiff::Timestamp;

use super::{Autoscaler, memory::Memory, snapshot::Snapshot};

/// How many Events of scaling a Revision keeps.
const KEPT_EVENTS: u32 = 16;

/// A queue's length changes with every request, so it alone is written at most this often.
const QUEUE_REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// Each part of a recording overlaps the last by far, so that a late one leaves no gap.
const RECORDED_SECONDS: u32 = 30;

pub struct Decided {
    pub count: u32,
    pub reason: String,
    /// What keeps the policy from working as it should.
    pub trouble: Option<Condition>,
}

impl Autoscaler {
    /// Returns when the status needs another look.
    pub(super) async fn report(
        &self,
        snapshot: &Snapshot,
        memory: &mut Memory,
        situation: &Situation,
        decided: Decided,
        load: &ObservedLoad,
    ) -> anyhow::Result<Option<Duration>> {
        let before = snapshot.autoscaler.status();
        let mut status = status(snapshot, memory, situation, decided);
        status.recording = snapshot.is_recorded().then(|| self.recording(snapshot, memory)).transpose()?;

        let queued = i32::try_from(load.queued).ok().filter(|queued| *queued > 0);
        let is_due = memory.reported.is_none_or(|reported| reported.elapsed() >= QUEUE_REPORT_INTERVAL);
        if before != Some(&status) || (is_due && status.queued != queued) {
            (status.queued, memory.reported) = (queued, Some(Instant::now()));
            status = self.write(&snapshot.autoscaler, &snapshot.revision, memory, status).await?;
        }
        memory.advisor.own.has_changed = false;
        // kpa's state changes with every tick, and it is made to start without.
        let stored = status.state.as_ref().map_or(&[][..], |state| &state.0);
        if memory.policy != KPA && memory.advisor.own.state() != stored {
            self.unsaved.lock().insert(snapshot.key.clone());
        }
        Ok((status.queued != queued || status.queued.is_some() || snapshot.is_recorded()).then_some(TICK))
    }

    /// Adds the policies' latest states, and returns what it wrote.
    pub(super) async fn write(
        &self,
        autoscaler: &PodAutoscaler,
        revision: &Revision,
        memory: &mut Memory,
        mut status: PodAutoscalerStatus,
    ) -> anyhow::Result<PodAutoscalerStatus> {
        let cluster = &self.context.cluster;
        super::storage::store(memory, &mut status, Timestamp::now());
        cluster.autoscalers.update_status(autoscaler, status.clone()).await?;
        self.tell(revision, memory, &autoscaler.next_status(), &status);
        Ok(status)
    }

    fn recording(&self, snapshot: &Snapshot, memory: &mut Memory) -> serde_json::Result<String> {
        let ObservedLoad { history, second, .. } = self.context.links.observe(&snapshot.key, RECORDED_SECONDS);
        let now_ms = snapshot.now.as_millisecond().unsigned_abs();
        serde_json::to_string(&Recording { now_ms, second, traffic: history, call: memory.advisor.own.recorded.take() })
    }

    fn tell(&self, revision: &Revision, memory: &mut Memory, old: &PodAutoscalerStatus, new: &PodAutoscalerStatus) {
        let mut tell = |severity, reason: &str, message: String| {
            memory.events = (memory.events + 1) % KEPT_EVENTS;
            self.events.add(revision, &format!("scaling-{:x}", memory.events), severity, reason, message);
        };
        let (count, health) = (new.desired_scale.unwrap_or(0), new.common.condition(POLICY_HEALTHY));
        if old.desired_scale.unwrap_or(0) != count {
            let (from, reason) = (old.desired_scale.unwrap_or(0), new.reason.as_deref().unwrap_or_default());
            tell(Severity::Normal, "Scaled", format!("From {from} to {count} pods: {reason}"));
        }
        if health.is_false() && old.common.condition(POLICY_HEALTHY).reason != health.reason {
            tell(Severity::Warning, &health.reason, health.message.clone());
        }
        let counts =
            |status: &PodAutoscalerStatus| Some((status.shadow.as_ref()?.desired_scale?, status.desired_scale?));
        if let Some(((wanted, _), shadow)) = counts(new).zip(new.shadow.as_ref())
            && wanted != count
            && counts(old) != counts(new)
        {
            let message = format!("{} would run {wanted} pods in place of {count}: {}", shadow.policy, shadow.reason);
            tell(Severity::Normal, "ShadowDiffers", message);
        }
    }
}

/// Leaves what changes all the time as it is stored.
fn status(snapshot: &Snapshot, memory: &Memory, situation: &Situation, decided: Decided) -> PodAutoscalerStatus {
    let (autoscaler, count) = (&snapshot.autoscaler, decided.count);
    let mut status = autoscaler.next_status();
    let (desired, was_failing) = (i32::try_from(count).ok(), status.common.condition(POLICY_HEALTHY).is_false());
    let is_other_policy = status.policy.as_ref() != Some(&memory.policy)
        || was_failing != decided.trouble.as_ref().is_some_and(Condition::is_false);
    if status.desired_scale != desired || is_other_policy || memory.advisor.own.has_changed {
        (status.desired_scale, status.reason, status.policy) =
            (desired, Some(decided.reason), Some(memory.policy.clone()));
    }
    status.actual_scale = situation.ready.try_into().ok();
    status.shadow.take_if(|stored| memory.shadow.as_ref().is_none_or(|shadow| shadow.policy != stored.policy));

    let is_initialized = situation.is_initialized();
    let waiting = || Condition::waiting("Queued", "Requests wait until a pod is ready.");
    let active = match count {
        1.. if situation.ready > 0 => Condition::ok(),
        _ if !is_initialized && snapshot.is_overdue() => {
            Condition::failed(TIMED_OUT, "No pod became ready within the progress deadline.")
        }
        1.. => waiting(),
        0 if !is_initialized && situation.is_abandoned => {
            Condition::failed("Unrouted", "No Route uses the revision. Its pods start when a Route names it.")
        }
        0 => Condition::failed("NoTraffic", "There are no requests, and so no pods."),
    };
    let initialized = if is_initialized { Condition::ok() } else { waiting() };
    let parts = [(ACTIVE, active), (SCALE_TARGET_INITIALIZED, initialized)];
    status.common.set_conditions(autoscaler.metadata.generation, parts, snapshot.now);
    status.common.set_info_condition(POLICY_HEALTHY, decided.trouble, snapshot.now);
    status
}
