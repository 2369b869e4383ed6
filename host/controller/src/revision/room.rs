//! Explains a revision whose pods have no room beside those of another.

use std::time::Duration;

use ebb_api::{
    keys,
    rollout::USE_REPLACE,
    serving::{Revision, RoutingState},
    status::{Condition, HasConditions},
};
use ebb_autoscaler::pod_limit;
use ebb_kube::{Cluster, Key};
use jiff::Timestamp;

use super::{health::Health, pod_failure::UNSCHEDULABLE};

/// How the scheduler names what another pod may be holding.
const SHORTAGES: [&str; 4] = ["Insufficient", "Too many pods", "free ports", "anti-affinity"];

/// For how long a ready revision stays so without room, after a Route has come to use it.
const RETURN_TIMEOUT: Duration = Duration::from_secs(60);

/// Whether this is a failure that the end of another pod could cure.
pub fn is_lacking(condition: &Condition) -> bool {
    let Condition { reason, message, .. } = condition;
    condition.is_false()
        && ((reason == "FailedCreate" && message.contains("exceeded quota"))
            || (reason == UNSCHEDULABLE && SHORTAGES.iter().any(|shortage| message.contains(shortage))))
}

/// A lack of room is no failure while a rollout manages the pods, or while traffic returns to this revision. Otherwise
/// the message names the way out. Returns when to check again.
pub fn explain(cluster: &Cluster, revision: &Revision, health: &mut Health, now: Timestamp) -> Option<Duration> {
    if !is_lacking(&health.resources) {
        return None;
    }
    let Condition { reason, message, .. } = &health.resources;
    let holds_room = |other: &Revision| {
        other.configuration_generation() < revision.configuration_generation()
            && other.routing_state() == RoutingState::Active
            && other.is_ready()
            && other.status().is_some_and(|status| status.actual_replicas > Some(0))
    };
    let siblings = cluster.revisions.by_index(&Key::from_label(revision, keys::CONFIGURATION)?);
    let routed = revision.routing_changed().filter(|_| revision.is_ready() && siblings.len() > 1);
    let time_left = routed.and_then(|routed| RETURN_TIMEOUT.checked_sub(now.duration_since(routed).unsigned_abs()));
    if pod_limit(cluster, revision).0.is_set() {
        *health = Health::both(Condition::waiting("AwaitingRoom", format!("Waiting for room. {message}")));
    } else if time_left.is_some() {
        // A Route moves its traffic only to a ready Revision, and only then does the other give up its pods.
        *health = Health::both(Condition::ok());
        return time_left;
    } else if !message.contains(USE_REPLACE) && siblings.iter().any(|other| holds_room(other)) {
        let message = format!(
            "{}. If there is no room for two Revisions, annotate the Service with `{USE_REPLACE}`, which ends the old \
             pods first.",
            message.trim_end_matches('.')
        );
        *health = Health::of_resources(Condition::failed(reason, message));
    }
    None
}
