//! The Events that a plan records on the Revision.

use ebb_api::autoscaling::{POLICY_HEALTHY, PodAutoscalerStatus, RESERVATION_RESTORED, RESERVATION_RETURNED, STANDBY};
use ebb_kube::events::Severity;

use super::{decision::Decision, replacement::Cause};
use crate::snapshot::Snapshot;

pub struct Event {
    pub severity: Severity,
    pub reason: String,
    pub message: String,
}

/// The Events whose causes the status does not hold.
pub fn of_decision(snapshot: &Snapshot, decision: &Decision) -> Vec<Event> {
    let ended = decision.standby.end.map(|cause| ("StandbyEnded", format!("The pod in standby goes, since {cause}.")));
    let replacing =
        decision.unfinished_replacement().filter(|_| snapshot.target.desired() < Some(decision.replicas())).map(|it| {
            let cause = match it.cause {
                Cause::SlowWake => "is not ready",
                Cause::Undersized => "cannot get its reservation back",
            };
            ("ReplacingPod", format!("Starting another pod, since the one that was in standby {cause}."))
        });
    let event = |(reason, message): (&str, _)| Event { severity: Severity::Normal, reason: reason.into(), message };
    ended.into_iter().chain(replacing).map(event).collect()
}

pub fn of_change(old: &PodAutoscalerStatus, new: &PodAutoscalerStatus) -> Vec<Event> {
    let mut events = Vec::new();
    let mut add = |severity, reason: &str, message| events.push(Event { severity, reason: reason.into(), message });
    let (from, count) = (old.desired_scale.unwrap_or(0), new.desired_scale.unwrap_or(0));
    if from != count {
        let reason = new.reason.as_deref().unwrap_or_default();
        add(Severity::Normal, "Scaled", format!("From {from} to {count} pods: {reason}"));
    }
    if let Some(standby) = new.standby.as_ref().filter(|_| old.standby.is_none()) {
        add(Severity::Normal, STANDBY, format!("The last pod stays {} until {}.", standby.mode, standby.until.0));
    }
    let health = new.common.condition(POLICY_HEALTHY);
    if health.is_false() && old.common.condition(POLICY_HEALTHY).reason != health.reason {
        add(Severity::Warning, &health.reason, health.message);
    }
    for (name, severity, reason) in [
        (RESERVATION_RETURNED, Severity::Normal, "ReservationKept"),
        (RESERVATION_RESTORED, Severity::Warning, "PodUndersized"),
    ] {
        let condition = new.common.condition(name);
        if condition.is_false() && old.common.condition(name).reason != condition.reason {
            add(severity, reason, condition.message);
        }
    }
    let counts = |status: &PodAutoscalerStatus| Some((status.shadow.as_ref()?.desired_scale?, status.desired_scale?));
    if let Some(((wanted, _), shadow)) = counts(new).zip(new.shadow.as_ref())
        && wanted != count
        && counts(old) != counts(new)
    {
        let message = format!("{} would run {wanted} pods in place of {count}: {}", shadow.policy, shadow.reason);
        add(Severity::Normal, "ShadowDiffers", message);
    }
    events
}
