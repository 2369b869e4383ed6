//! Finds which of the host's rules apply to a revision: initial-scale, retries, warm-ups, and giving back unused pods.

use std::time::Duration;

use ebb_api::{
    autoscaling::SCALE_TARGET_INITIALIZED,
    status::{HasConditions, READY},
};
use ebb_policy::{Constraints, TICK};
use jiff::Timestamp;

use super::inputs::Inputs;
use crate::{
    clock::elapsed,
    snapshot::Snapshot,
    state::{Retries, RetryPhase},
    unrouted::{GRACE_SECONDS, is_past_grace, lift_min_scale},
};

/// The constraints that need no memory of earlier decisions. A shadow policy is held to these alone.
pub fn basic_constraints(snapshot: &Snapshot, has_requests: bool, is_load_known: bool) -> Constraints {
    Constraints {
        was_initialized: snapshot.autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true(),
        is_overdue: snapshot.is_overdue(),
        is_load_known,
        ceiling: snapshot.pod_limit.max,
        can_spare_busy_pods: snapshot.target.can_spare_busy_instances(),
        ..Constraints::of_healthy(snapshot.bounds.clone(), snapshot.desired(), snapshot.target.ready(), has_requests)
    }
}

/// Also returns after how long the constraints of a failing or unrouted revision may change.
pub fn constraints(snapshot: &Snapshot, inputs: &Inputs, retries: &mut Retries) -> (Constraints, Option<Duration>) {
    let Snapshot { target, revision, .. } = snapshot;
    let (waited, deadline) = (snapshot.waited(), snapshot.progress_deadline());
    // A shared revision answers without waiting for an instance, so its requests may have ended by now.
    let has_requests =
        inputs.load.in_flight > 0 || inputs.load.queued > 0 || (target.is_shared() && inputs.load.has_arrivals);
    let mut basic = basic_constraints(snapshot, has_requests, inputs.is_load_known);
    let is_blocked = basic.current > 0 && !target.has_running_instance() && !snapshot.is_pending();
    let mut phase = retries.phase(waited, deadline, is_blocked);
    // However long the runners took to compile, a try can no longer fail.
    phase.is_trying |= target.is_ready_at_once() && !basic.is_initialized();

    // No Route waits for such a revision, so between its tries it holds no pods and no quota.
    let is_starting_unrouted = snapshot.is_pending() && !basic.is_initialized() && !has_requests;
    if is_starting_unrouted {
        retries.has_filled_quota |= revision.has_failed() && !target.is_empty() && target.is_refused();
        if !phase.is_trying || (retries.has_filled_quota && waited < deadline) {
            lift_min_scale(&mut basic.bounds);
            return (Constraints { is_abandoned: true, is_overdue: false, ..basic }, Some(phase.ends_in));
        }
    }
    if !snapshot.is_reachable() {
        let is_abandoned = !has_requests && is_abandoned(snapshot, inputs, basic.is_initialized());
        return (Constraints { is_abandoned, ..basic }, (!is_abandoned).then_some(TICK));
    }

    if has_requests {
        retries.last_request = Some(snapshot.now);
    }
    let recovery = time_to_recover(snapshot, retries.last_request).filter(|_| basic.was_initialized);
    let phase = recovery.map_or(phase, |ends_in| RetryPhase { is_trying: true, ends_in });
    let is_failing = basic.ready == 0 && (!basic.is_initialized() || revision.has_failed());
    // A failed revision is Ready again only once a pod has stayed up.
    let is_recovering = basic.ready > 0 && revision.has_failed();
    let warmup = inputs.warmup_pods.map(|pods| (pods, "traffic is about to move here"));
    let rollout = Some((snapshot.pod_limit.min, "a rollout asks for pods")).filter(|(pods, _)| *pods > 0);
    let reason = if target.is_shared() { "trying to start an instance" } else { "trying to start a pod" };
    let retry = ((is_failing && phase.is_trying) || is_recovering).then_some((1, reason));
    let constraints = Constraints {
        temporary_floor: warmup.max(rollout).or(retry),
        is_backing_off: is_failing && !phase.is_trying,
        ..basic
    };
    (constraints, (is_failing || is_starting_unrouted).then_some(phase.ends_in))
}

/// Whether a revision in reserve, with no requests, loses its pods now, whatever its policy and initial-scale say.
fn is_abandoned(snapshot: &Snapshot, inputs: &Inputs, is_initialized: bool) -> bool {
    // Without pods a failure or a need for room may no longer show, and that must not start the pods again.
    let was_stopped = snapshot.stored_desired() == Some(0);
    let is_stuck = was_stopped || snapshot.is_room_needed || (!is_initialized && snapshot.target.lacks_room());
    let is_idle = inputs.recent(GRACE_SECONDS).iter().all(|second| second.concurrency == 0.0);
    is_stuck || snapshot.revision.has_failed() || (is_past_grace(&snapshot.revision, snapshot.now) && is_idle)
}

/// A revision that was Ready gets a new progress deadline when it fails, and again with each request or new Route.
/// Returns what is left of that deadline.
fn time_to_recover(snapshot: &Snapshot, last_request: Option<Timestamp>) -> Option<Duration> {
    let ready = snapshot.revision.status()?.common.find(READY).filter(|ready| ready.condition.is_false())?;
    let failed = ready.last_transition_time.as_ref().map(|time| time.0);
    let start = [failed, snapshot.revision.routing_changed(), last_request].into_iter().max()??;
    snapshot.progress_deadline().checked_sub(elapsed(start, snapshot.now))
}
