//! The rules for a revision that no Route uses.

use std::time::Duration;

use ebb_api::{
    autoscaling::Bounds,
    serving::{Revision, RoutingState},
};
use jiff::Timestamp;

use crate::clock::elapsed;

/// For this long a quick rollback finds pods, and a start or a build that is nearly done can finish.
pub const GRACE_SECONDS: u32 = 30;

/// Whether a Revision has been in reserve for too long to keep anything running.
pub fn is_past_grace(revision: &Revision, now: Timestamp) -> bool {
    let grace = Duration::from_secs(GRACE_SECONDS.into());
    revision.routing_state() == RoutingState::Reserve
        && revision.routing_changed().is_none_or(|changed| elapsed(changed, now) >= grace)
}

/// Lets the count fall to zero, but still requires min-scale pods for becoming Ready. A revision that became Ready with
/// fewer would be the latest ready one, get a Route again, and take all of its min-scale back.
pub fn lift_min_scale(bounds: &mut Bounds) {
    bounds.initial = bounds.initial.max(std::mem::take(&mut bounds.min));
}
