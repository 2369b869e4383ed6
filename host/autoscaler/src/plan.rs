//! Turns a policy's recommendation into writes. Nothing here reads a clock, takes a lock or does I/O.

mod constraints;
mod decision;
mod events;
mod hpa;
mod inputs;
mod replacement;
mod reservation;
mod standby;
mod status;

use std::time::Duration;

use ebb_api::status::HasConditions;
use ebb_kube::queue::soonest;
use ebb_policy::TICK;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;

use self::decision::Decision;
pub use self::{
    constraints::basic_constraints,
    inputs::{CallOutcome, Inputs},
    status::StatusUpdate,
};
use crate::{reservations::Goal, snapshot::Snapshot, state::State, target::Resize};

/// The writes are in the order in which they must be made.
#[derive(Default)]
pub struct Plan {
    pub delete_hpa: bool,
    pub resize: Option<Resize>,
    pub apply_hpa: Option<HorizontalPodAutoscaler>,
    pub status: Option<StatusUpdate>,
    /// Whether the policy's state is newer than the stored one, even after `status` is written.
    pub has_unsaved_state: bool,
    pub call_shadow: bool,
    /// Nothing waits for this.
    pub reservation: Option<Goal>,
    pub requeue: Requeue,
}

/// When to plan again. A change to one of the plan's inputs always brings a new plan at once.
#[derive(Debug, Default, PartialEq)]
pub enum Requeue {
    #[default]
    OnChange,
    After(Duration),
    /// The revision is steady: call its policy each tick, in a batch, for as long as it has a [`steady_reason`].
    InBatch,
}

/// Plans for the time `snapshot.now`. A second call with the same arguments gives the same plan.
pub fn plan(snapshot: &Snapshot, inputs: &Inputs, state: &mut State) -> serde_json::Result<Plan> {
    let Some(decision) = Decision::make(snapshot, inputs, state) else {
        return Ok(Plan { requeue: Requeue::After(TICK), ..Plan::default() });
    };
    if let Some(shadow) = &mut state.shadow {
        shadow.set_live_count(decision.count, snapshot.now);
    }
    state.note_reason(&decision.reason);
    let update = status::plan(snapshot, inputs, state, &decision)?;
    let final_status = update.as_ref().map(|update| &update.status).or(snapshot.autoscaler.status());
    let stored_state = final_status.and_then(|status| status.state.as_ref()).map_or(&[][..], |state| &state.0);

    // No event marks a queue that shrinks, or the end of a recording.
    let shows_queue = final_status.is_some_and(|status| status.queued.is_some());
    let refresh = (shows_queue || inputs.load.queued > 0 || snapshot.is_recorded()).then_some(TICK);
    let requeue = match decision.is_steady && refresh.is_none() {
        true => Requeue::InBatch,
        false => soonest([decision.expires_in, refresh]).map_or(Requeue::OnChange, Requeue::After),
    };
    // While a HorizontalPodAutoscaler exists, it alone sets the replicas.
    let sets_replicas = decision.delegation.as_ref().is_none_or(|delegation| delegation.starts_first_pods);
    let delegation = decision.delegation.as_ref().filter(|_| snapshot.target.exists());
    let replaced = decision.replacement.as_ref().map_or(&[][..], |replacement| &replacement.pods);
    Ok(Plan {
        delete_hpa: sets_replicas && snapshot.hpa.is_some(),
        resize: sets_replicas
            .then(|| snapshot.target.plan_resize(decision.replicas(), &inputs.load.busy, replaced))
            .flatten(),
        apply_hpa: delegation.map(|delegation| delegation.build(snapshot)).transpose()?,
        has_unsaved_state: state.needs_saving(stored_state)
            || final_status.is_some_and(|status| status.latest_reason != state.latest_reason),
        call_shadow: state.shadow.is_some(),
        reservation: decision.reservation.goal,
        status: update,
        requeue,
    })
}

/// The reason for the count, if a revision whose last plan said [`Requeue::InBatch`] would get the same plan again. It
/// builds no status, so it costs far less than [`plan`].
pub fn steady_reason(snapshot: &Snapshot, inputs: &Inputs, state: &mut State) -> Option<String> {
    Decision::make(snapshot, inputs, state).filter(|decision| decision.is_steady).map(|decision| decision.reason)
}
