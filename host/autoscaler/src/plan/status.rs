//! Builds the PodAutoscaler's status.

use std::time::Duration;

use ebb_api::{
    autoscaling::{
        ACTIVE, DELEGATED, POLICY_HEALTHY, PodAutoscaler, PodAutoscalerStatus, QUEUED, RESERVATION_RESTORED,
        RESERVATION_RETURNED, ROLLOUT_LIMIT, SCALE_TARGET_INITIALIZED, SLOW_WAKE, STANDBY, TIMED_OUT,
    },
    status::{Condition, HasConditions},
};
use ebb_policy::Recording;
use jiff::Timestamp;

use super::{
    decision::Decision,
    events::{self, Event},
    inputs::{Inputs, RECORDED_SECONDS},
    replacement::Cause,
};
use crate::{snapshot::Snapshot, state::State};

/// A queue's length changes with every request, so a change of that alone is written at most this often.
const QUEUE_REPORT_INTERVAL: Duration = Duration::from_secs(2);

pub struct StatusUpdate {
    pub status: PodAutoscalerStatus,
    /// For the Revision, once the status is written.
    pub events: Vec<Event>,
}

impl StatusUpdate {
    /// Every write of the status also stores the policies' latest states.
    pub fn new(stored: &PodAutoscaler, mut status: PodAutoscalerStatus, state: &State, now: Timestamp) -> Self {
        state.save_into(&mut status, now);
        Self { events: events::of_change(&stored.cloned_status(), &status), status }
    }
}

/// `None` if nothing has changed that is worth a write.
pub fn plan(
    snapshot: &Snapshot,
    inputs: &Inputs,
    state: &State,
    decision: &Decision,
) -> serde_json::Result<Option<StatusUpdate>> {
    let mut status = status(snapshot, state, decision);
    status.recording = snapshot.is_recorded().then(|| recording(snapshot, inputs, state)).transpose()?;

    // The requests that wake a pod have it before anyone could read the status.
    let is_wake = snapshot.standby().is_some() && decision.constraints.ready > 0;
    let queued = i32::try_from(inputs.load.queued).ok().filter(|queued| *queued > 0 && !is_wake);
    let since_written = state.status_written.map(|written| snapshot.now.duration_since(written).unsigned_abs());
    let is_queue_due = status.queued != queued && since_written.is_none_or(|since| since >= QUEUE_REPORT_INTERVAL);
    let events = events::of_decision(snapshot, decision);
    Ok((snapshot.autoscaler.status() != Some(&status) || is_queue_due || !events.is_empty()).then(|| {
        let status = PodAutoscalerStatus { queued, ..status };
        let mut update = StatusUpdate::new(&snapshot.autoscaler, status, state, snapshot.now);
        update.events.extend(events);
        update
    }))
}

/// Keeps the stored values of the fields that change all the time: the queue, the policy's state and the shadow's totals.
fn status(snapshot: &Snapshot, state: &State, decision: &Decision) -> PodAutoscalerStatus {
    let Decision { count, constraints, policy_health, standby, reservation, .. } = decision;
    let (mut status, desired) = (snapshot.autoscaler.cloned_status(), i32::try_from(*count).ok());
    let was_failing = status.common.condition(POLICY_HEALTHY).is_false();
    let is_other_policy = status.policy.as_ref() != Some(&state.policy)
        || was_failing != policy_health.as_ref().is_some_and(Condition::is_false)
        || state.session.has_changed;
    if status.desired_scale != desired || is_other_policy {
        (status.desired_scale, status.reason) = (desired, Some(decision.reason.clone()));
        status.policy = Some(state.policy.clone());
    }
    status.standby.clone_from(&standby.status);
    // After a standby, its pod stays ready until Kubernetes deletes it.
    let was_asleep = snapshot.standby_mode().is_some() && status.actual_scale == Some(0);
    let is_asleep = *count == 0 && (standby.status.is_some() || was_asleep);
    status.actual_scale = if is_asleep { Some(0) } else { constraints.ready.try_into().ok() };
    status.shadow.take_if(|stored| state.shadow_policy() != Some(&stored.policy));

    let is_initialized = constraints.is_initialized();
    let waiting = || Condition::waiting(QUEUED, "Requests wait until a pod is ready.");
    let active = match count {
        1.. if constraints.ready > 0 => Condition::ok(),
        0 if constraints.ceiling == Some(0) => Condition::failed(ROLLOUT_LIMIT, "A rollout allows it no pods."),
        _ if !is_initialized && snapshot.is_overdue() => {
            Condition::failed(TIMED_OUT, "No pod became ready within the progress deadline.")
        }
        1.. if decision.unfinished_replacement().is_some_and(|replacement| replacement.cause == Cause::SlowWake) => {
            Condition::waiting(SLOW_WAKE, "The pod that was in standby is not ready, so another is starting.")
        }
        1.. => waiting(),
        0 if !is_initialized && constraints.is_abandoned => {
            Condition::failed("Unrouted", "No Route uses the revision. Its pods start when a Route names it.")
        }
        0 if standby.status.is_some() => {
            Condition::failed(STANDBY, "There are no requests, so the last pod is in standby.")
        }
        0 => Condition::failed("NoTraffic", "There are no requests, and so no pods."),
    };
    let initialized = if is_initialized { Condition::ok() } else { waiting() };
    let parts = [(ACTIVE, active), (SCALE_TARGET_INITIALIZED, initialized)];
    status.common.set_conditions(snapshot.autoscaler.metadata.generation, parts, snapshot.now);
    status.common.set_info_condition(POLICY_HEALTHY, policy_health.clone(), snapshot.now);
    // While the default policy stands in, the revision stays where its own policy needs it.
    if decision.delegation.is_some() || (policy_health.is_none() && state.recommendation.is_some()) {
        let is_delegated = decision.delegation.is_some() && snapshot.revision.spec.is_wasm();
        status.common.set_info_condition(DELEGATED, is_delegated.then(Condition::ok), snapshot.now);
    }
    status.common.set_info_condition(RESERVATION_RETURNED, reservation.returned.clone(), snapshot.now);
    status.common.set_info_condition(RESERVATION_RESTORED, reservation.restored.clone(), snapshot.now);
    status
}

fn recording(snapshot: &Snapshot, inputs: &Inputs, state: &State) -> serde_json::Result<String> {
    serde_json::to_string(&Recording {
        now_ms: snapshot.now.as_millisecond().unsigned_abs(),
        second: inputs.load.second,
        traffic: inputs.recent(RECORDED_SECONDS).to_vec(),
        call: state.session.recorded.clone(),
    })
}
