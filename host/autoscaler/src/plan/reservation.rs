//! Chooses the requests for a pod that stands by or has woken, and says why the pod does not have them.

use ebb_api::{
    autoscaling::{RESERVATION_RESTORED, RESERVATION_RETURNED},
    pod::Pod,
    standby::StandbyStatus,
    status::{Condition, HasConditions},
};
use ebb_kube::Key;

use super::inputs::Inputs;
use crate::{reservations::Goal, snapshot::Snapshot};

#[derive(Default)]
pub struct Reservation {
    pub goal: Option<Goal>,
    /// The condition `ReservationReturned`, which is absent while all is well.
    pub returned: Option<Condition>,
    /// Likewise `ReservationRestored`.
    pub restored: Option<Condition>,
}

impl Reservation {
    /// Only a pod that is alone is lowered, so a revision has at most one such pod.
    pub fn decide(snapshot: &Snapshot, inputs: &Inputs, count: u32, standby: Option<&StandbyStatus>) -> Self {
        let pod = match standby {
            Some(_) => snapshot.target.sole_ready_pod(),
            None => snapshot.target.resized_pod().filter(|_| count > 0),
        };
        let Some(pod) = pod else { return Self::default() };
        let goal = Goal { pod: Key::of(pod), standby: standby.map(|standby| standby.mode) };
        let (name, effect) = match standby {
            Some(_) => (RESERVATION_RETURNED, "The pod in standby still reserves resources".to_owned()),
            None => (RESERVATION_RESTORED, format!("The pod {} serves with lowered requests", goal.pod.name)),
        };
        let condition = match inputs.reservation.as_ref().filter(|outcome| outcome.goal == goal) {
            Some(outcome) => {
                (outcome.problem.clone().or_else(|| node_problem(pod, standby.is_some()))).map(|problem| {
                    Condition::failed(
                        problem.reason,
                        format!("{effect}, since {}.", problem.message.trim_end_matches('.')),
                    )
                })
            }
            // A new leader keeps the last one's finding until it has its own.
            None => Some(snapshot.autoscaler.condition(name)).filter(Condition::is_false),
        };
        let (returned, restored) = if standby.is_some() { (condition, None) } else { (None, condition) };
        Self { goal: Some(goal), returned, restored }
    }
}

/// Why the kubelet does not carry out the latest resize.
fn node_problem(pod: &Pod, is_lowering: bool) -> Option<Condition> {
    let pending = pod.condition("PodResizePending").filter(|pending| pending.status == "True")?;
    if pending.observed_generation.is_some_and(|observed| Some(observed) < pod.metadata.generation) {
        return None;
    }
    let (reason, cause) = match pending.reason.as_deref() {
        // Lower requests need no room, so this is left from the growth before.
        Some("Deferred") if is_lowering => return None,
        Some("Deferred") => ("ResizeDeferred", "its node has no room"),
        _ => ("ResizeInfeasible", "its node cannot resize it"),
    };
    Some(Condition::failed(reason, format!("{cause}: {}", pending.message.as_deref().unwrap_or_default())))
}
