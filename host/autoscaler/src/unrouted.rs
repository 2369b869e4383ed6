//! When a revision that no Route uses gives back its pods, whatever its policy, min-scale and initial-scale say.

use std::time::Duration;

use ebb_api::{
    autoscaling::Bounds,
    serving::{Revision, RoutingState},
    status::HasConditions,
};
use ebb_link_server::LinkServer;
use ebb_policy::Situation;
use jiff::Timestamp;

use super::snapshot::Snapshot;

/// For this long a quick rollback finds pods, and a start or a build that is nearly done can finish.
const GRACE_SECONDS: u32 = 30;

/// Whether a Revision has been in reserve for too long to keep anything running.
pub fn is_past_grace(revision: &Revision, now: Timestamp) -> bool {
    revision.routing_state() == RoutingState::Reserve
        && since_routing_changed(revision, now).is_none_or(|since| since.as_secs() >= GRACE_SECONDS.into())
}

pub fn since_routing_changed(revision: &Revision, now: Timestamp) -> Option<Duration> {
    Some(now.duration_since(revision.routing_changed()?).try_into().unwrap_or_default())
}

/// Lets the count fall to zero, but still requires min-scale pods for becoming Ready. A revision that became Ready with
/// fewer would be the latest ready one, get a Route again, and take all of its min-scale back.
pub fn lift_min_scale(bounds: &mut Bounds) {
    bounds.initial = bounds.initial.max(std::mem::take(&mut bounds.min));
}

/// Whether a revision in reserve is to have no pods now.
pub fn is_abandoned(snapshot: &Snapshot, situation: &Situation, links: &LinkServer) -> bool {
    if snapshot.is_reachable() || situation.has_requests {
        return false;
    }
    // Without pods a failure may no longer show, which must not start them again.
    let was_stopped = snapshot.autoscaler.status().and_then(|status| status.desired_scale) == Some(0);
    let is_stuck = !situation.is_initialized() && (was_stopped || snapshot.lacks_room());
    let is_idle = || links.observe(&snapshot.key, GRACE_SECONDS).history.iter().all(|second| second.concurrency == 0.0);
    is_stuck || snapshot.revision.has_failed() || (is_past_grace(&snapshot.revision, snapshot.now) && is_idle())
}
