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

/// A pod that is unready within this time of the first request after its standby has not woken.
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
    /// Whether a pod that has woken lacks its reservation.
    pub is_undersized: bool,
}

pub struct Replacement {
    /// The id of the pod that is replaced.
    pub pod: String,
    pub cause: Cause,
    /// Whether the other ready pods are still too few.
    pub needs_extra_pod: bool,
}

impl Replacement {
    /// Also returns after how long an undersized pod is due.
    pub fn decide(
        snapshot: &Snapshot,
        decided: &Decided,
        state: &mut StandbyState,
    ) -> (Option<Self>, Option<Duration>) {
        let (target, count) = (&snapshot.target, decided.count + u32::from(decided.is_standby));
        let replace = |pod: String, cause| Self { needs_extra_pod: target.ready_besides(&pod) < count, pod, cause };
        if let Some(pod) = unwoken_pod(snapshot, decided, state) {
            return (Some(replace(pod, Cause::SlowWake)), None);
        }
        let has_room = snapshot.bounds.max.is_none_or(|max| count < max);
        let undersized = target.resized_pod().filter(|_| decided.is_undersized && has_room);
        let Some(pod) = undersized else { return (None, None) };
        let reported = snapshot.autoscaler.common().and_then(|status| status.find(RESERVATION_RESTORED));
        let since = reported.and_then(|it| it.last_transition_time.as_ref()).map_or(snapshot.now, |time| time.0);
        match UNDERSIZED_GRACE.saturating_sub(elapsed(since, snapshot.now)) {
            Duration::ZERO => (Some(replace(pod.id().into(), Cause::Undersized)), None),
            left => (None, Some(left)),
        }
    }
}

/// Follows the pod that was in standby through its wake. Returns its id from when it is unready until it has recovered.
fn unwoken_pod(snapshot: &Snapshot, decided: &Decided, state: &mut StandbyState) -> Option<String> {
    let (target, now) = (&snapshot.target, snapshot.now);
    // A replacement goes on into the next standby, or a ReplicaSet might keep the wrong pod.
    let is_pending = |id: &String| target.instances().any(|it| it.id == *id) && !target.is_fully_ready(id);
    if decided.count == 0 && !(decided.is_standby && state.is_slow && state.pod.as_ref().is_some_and(is_pending)) {
        let ready = target.instances().find(|instance| instance.state == InstanceState::Ready);
        let pod = ready.map(|instance| instance.id).or(state.pod.take()).filter(|_| decided.is_standby);
        (state.pod, state.first_request, state.is_slow) = (pod, None, false);
        return None;
    }
    if state.pod.is_none() && snapshot.autoscaler.condition(ACTIVE).reason == SLOW_WAKE && state.woke.is_none() {
        // The last leader began this replacement.
        (state.pod, state.is_slow, state.woke) = (target.oldest_pod().map(|pod| pod.id().into()), true, Some(now));
    }
    let (id, was_slow) = (state.pod.take()?, std::mem::take(&mut state.is_slow));
    let instance = target.instances().find(|instance| instance.id == id)?;
    if decided.has_requests {
        state.first_request.get_or_insert(now);
    }
    if !was_slow && state.first_request.is_some_and(|first| elapsed(first, now) > WAKE_TIME) {
        return None;
    }
    // Until the kubelet too says that the pod is ready, a ReplicaSet might remove it in place of the extra pod.
    state.is_slow = instance.state != InstanceState::Ready || (was_slow && !target.is_fully_ready(&id));
    state.pod = Some(id);
    state.pod.clone().filter(|_| state.is_slow)
}
