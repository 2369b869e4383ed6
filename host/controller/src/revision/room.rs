//! Explains a revision whose pods have no room beside those of an earlier one.

use ebb_api::{
    keys,
    rollout::USE_REPLACE,
    serving::{Revision, RoutingState},
    status::Condition,
};
use ebb_autoscaler::pod_limit;
use ebb_kube::{Cluster, Key};

use super::{health::Health, pod_failure::UNSCHEDULABLE};

/// How the scheduler names what another pod may be holding.
const SHORTAGES: [&str; 4] = ["Insufficient", "Too many pods", "free ports", "anti-affinity"];

/// Whether this is a failure that the end of another pod could cure.
pub fn is_lacking(condition: &Condition) -> bool {
    let Condition { reason, message, .. } = condition;
    condition.is_false()
        && ((reason == "FailedCreate" && message.contains("exceeded quota"))
            || (reason == UNSCHEDULABLE && SHORTAGES.iter().any(|shortage| message.contains(shortage))))
}

/// A lack of room is no failure while a rollout manages the pods. Otherwise the message names the way out.
pub fn explain(cluster: &Cluster, revision: &Revision, health: &mut Health) {
    if !is_lacking(&health.resources) {
        return;
    }
    let Condition { reason, message, .. } = &health.resources;
    let holds_room = |other: &Revision| {
        other.configuration_generation() < revision.configuration_generation()
            && other.routing_state() == RoutingState::Active
            && !cluster.pods_of(other).is_empty()
    };
    let siblings = Key::from_label(revision, keys::CONFIGURATION).map(|key| cluster.revisions.by_index(&key));
    if pod_limit(cluster, revision).0.is_set() {
        *health = Health::both(Condition::waiting("AwaitingRoom", format!("Waiting for room. {message}")));
    } else if !message.contains(USE_REPLACE) && siblings.iter().flatten().any(|other| holds_room(other)) {
        let message = format!(
            "{}. If there is no room for two Revisions, annotate the Service with `{USE_REPLACE}`, which ends the old \
             pods first.",
            message.trim_end_matches('.')
        );
        *health = Health::of_resources(Condition::failed(reason, message));
    }
}
