//! Decides whether the last pod stays in standby when the count is zero.

use std::time::Duration;

use ebb_api::{autoscaling::Reachability, standby::StandbyStatus, status::HasConditions};
use ebb_policy::{Constraints, TICK};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::ResourceExt;

use crate::{clock::elapsed, snapshot::Snapshot, state::StandbyState};

/// How long a standby lasts with no ready pod, as while an evicted pod is replaced.
const UNREADY_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Standby {
    /// Present if a pod is kept.
    pub status: Option<StandbyStatus>,
    /// Why the pod that was kept goes now. Absent on a wake.
    pub end: Option<&'static str>,
    /// After how long to decide again if no input changes.
    pub expires_in: Option<Duration>,
    /// Whether the stored status says the same, and no pod is being waited for.
    pub is_settled: bool,
}

impl Standby {
    pub fn decide(snapshot: &Snapshot, constraints: &Constraints, count: u32, state: &mut StandbyState) -> Self {
        let (stored, now) = (snapshot.standby(), snapshot.now);
        // A standby that has ended leaves a count of zero, so the next needs a pod to be wanted first.
        let may_begin = constraints.current > 0 && constraints.ready > 0 && constraints.is_initialized();
        let status = (count == 0 && (stored.is_some() || may_begin)).then(|| status(snapshot)).flatten();
        let is_unready = status.is_some() && constraints.ready == 0;
        state.unready_since = is_unready.then(|| state.unready_since.unwrap_or(now));
        let Some(status) = status else {
            let end = (count == 0 && stored.is_some()).then_some("the revision cannot stand by");
            return Self { end, is_settled: stored.is_none(), ..Self::default() };
        };

        let time_left = elapsed(now, status.until.0);
        // A wake needs no controller, so a proxy that does not report may be using the pod.
        let has_expired = time_left.is_zero() && (constraints.is_load_known || stored.is_none());
        let unready_for = state.unready_since.map(|since| elapsed(since, now));
        let ends = [
            (snapshot.autoscaler.spec.reachability != Some(Reachability::Reachable), "no Route uses the revision"),
            (snapshot.revision.has_failed(), "the revision has failed"),
            (has_expired, "no request came in time"),
            (snapshot.is_room_needed, "a newer revision needs the quota"),
            (constraints.ceiling == Some(0), "a rollout needs the room"),
            (is_unready && snapshot.target.lacks_room(), "there is no room for another pod"),
            (unready_for >= Some(UNREADY_TIMEOUT), "no pod has been ready for 2 minutes"),
            (snapshot.target.desired().unwrap_or(0) == 0, "the Deployment has no pod"),
        ];
        if let Some((_, cause)) = ends.into_iter().find(|(applies, _)| *applies) {
            return Self { end: stored.and(Some(cause)), is_settled: stored.is_none(), ..Self::default() };
        }
        Self {
            end: None,
            // No event marks a proxy that reports again.
            expires_in: Some(if is_unready || time_left.is_zero() { TICK } else { time_left }),
            is_settled: stored == Some(&status) && !is_unready,
            status: Some(status),
        }
    }
}

/// The times have the precision in which the API keeps them, since a status must equal its stored form.
fn status(snapshot: &Snapshot) -> Option<StandbyStatus> {
    let mode = snapshot.standby_mode()?;
    let duration = snapshot.config.autoscaler.standby.settings(snapshot.revision.annotations()).duration;
    let since = match snapshot.standby() {
        Some(stored) => stored.since.0,
        None => Timestamp::from_microsecond(snapshot.now.as_microsecond()).ok()?,
    };
    let end = since.checked_add(duration).unwrap_or(Timestamp::MAX);
    let round_up = i64::from(end.subsec_nanosecond() > 0 && !duration.is_zero());
    let until = Timestamp::from_second((end.as_second() + round_up).min(Timestamp::MAX.as_second())).ok()?;
    Some(StandbyStatus { mode, since: MicroTime(since), until: Time(until) })
}
