//! Replaces a pod that has woken from standby and is not ready, or cannot get its reservation back.
//!
//! The Deployment gets one more replica until the other pods are enough, and then loses the replaced pod.

use std::time::Duration;

use ebb_api::{
    autoscaling::{ACTIVE, RESERVATION_RESTORED, SLOW_WAKE},
    status::HasConditions,
};
use ebb_link::InstanceState;

use crate::{clock::elapsed, snapshot::Snapshot, state::StandbyState};

/// How long a pod may serve with lowered requests before it is replaced. A node often has room again by then.
const UNDERSIZED_GRACE: Duration = Duration::from_secs(10);

/// A pod that is unready within this time of the first request after its standby, or while requests still wait,
/// has not woken.
const WAKE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    /// As when a stopped app uses its grace period to end.
    SlowWake,
    Undersized,
}

/// What has been decided for the revision so far.
pub struct Decided {
    pub count: u32,
    pub is_standby: bool,
    pub has_requests: bool,
    pub has_queue: bool,
    /// Whether a pod that has woken lacks its reservation.
    pub is_undersized: bool,
}

pub struct Replacement {
    /// The ids of the pods that are replaced. There are several if a replacement has slept, and is slow to wake too.
    pub pods: Vec<String>,
    pub cause: Cause,
    /// One for each of those, or none once the other ready pods are enough.
    pub extra_replicas: u32,
}

impl Replacement {
    /// Also returns after how long an undersized pod is due.
    pub fn decide(
        snapshot: &Snapshot,
        decided: &Decided,
        state: &mut StandbyState,
    ) -> (Option<Self>, Option<Duration>) {
        let (target, count) = (&snapshot.target, decided.count + u32::from(decided.is_standby));
        let replace = |pods: Vec<String>, cause| {
            let extra_replicas = if target.ready_besides(&pods) < count { pods.len() as u32 } else { 0 };
            Self { pods, cause, extra_replicas }
        };
        find_slow_pods(snapshot, decided, state);
        if !state.slow.is_empty() {
            return (Some(replace(state.slow.iter().cloned().collect(), Cause::SlowWake)), None);
        }
        let has_room = snapshot.bounds.max.is_none_or(|max| count < max);
        let undersized = target.resized_pod().filter(|_| decided.is_undersized && has_room);
        let Some(pod) = undersized else { return (None, None) };
        let reported = snapshot.autoscaler.common().and_then(|status| status.find(RESERVATION_RESTORED));
        let since = reported.and_then(|it| it.last_transition_time.as_ref()).map_or(snapshot.now, |time| time.0);
        match UNDERSIZED_GRACE.saturating_sub(elapsed(since, snapshot.now)) {
            Duration::ZERO => (Some(replace(vec![pod.id().into()], Cause::Undersized)), None),
            left => (None, Some(left)),
        }
    }
}

/// Follows the pods that were in standby through their wake, and keeps `state.slow` up to date.
fn find_slow_pods(snapshot: &Snapshot, decided: &Decided, state: &mut StandbyState) {
    let (target, now) = (&snapshot.target, snapshot.now);
    let instances = Vec::from_iter(target.instances());
    let ids = |wanted| instances.iter().filter(move |it| it.state == wanted).map(|it| it.id.clone());
    if decided.is_standby {
        // Besides the pod that is kept, these may be pods that have yet to be removed.
        state.sleepers.extend(ids(InstanceState::Ready));
        state.first_request = None;
    } else if decided.count == 0 {
        state.sleepers.clear();
        state.slow.clear();
    } else {
        if decided.has_requests {
            state.first_request.get_or_insert(now);
        }
        if state.first_request.is_some_and(|first| elapsed(first, now) > WAKE_TIME) && !decided.has_queue {
            state.sleepers.clear();
        }
        state.slow.extend(ids(InstanceState::Unready).filter(|id| state.sleepers.contains(id)));
        // The last leader began this replacement.
        if state.woke.is_none() && snapshot.autoscaler.condition(ACTIVE).reason == SLOW_WAKE {
            state.slow.extend(target.oldest_pod().map(|pod| pod.id().into()));
            state.woke = Some(now);
        }
    }
    let exists = |id: &String| instances.iter().any(|instance| instance.id == *id);
    state.sleepers.retain(exists);
    // Until the kubelet too says that a pod is ready, a ReplicaSet might remove it in place of the extra pod. For the
    // same reason, a replacement goes on into the next standby.
    state.slow.retain(|id| exists(id) && !target.is_fully_ready(id));
}
