//! Hands a namespace's quota on from a revision that was a mistake to the one that corrects it.

use std::time::Duration;

use anyhow::Context as _;
use ebb_api::{
    autoscaling::{PodAutoscaler, SCALE_TARGET_INITIALIZED},
    keys,
    serving::{Revision, RoutingState},
    status::{Condition, HasConditions},
};
use ebb_kube::{Cluster, Key, owners::is_child};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{deployment, diagnosis::Health};

/// For the earlier revision's grace period, its pods to end, and Kubernetes' next try.
const HANDOVER: SignedDuration = SignedDuration::from_secs(90);

/// Deletes the empty Deployment of a revision that never became ready and has no Route, since a quota may count that too.
/// Returns whether the revision is to have none.
pub async fn release_deployment(
    cluster: &Cluster,
    revision: &Revision,
    autoscaler: &PodAutoscaler,
) -> anyhow::Result<bool> {
    let is_spent = revision.routing_state() == RoutingState::Reserve
        && !autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true()
        && autoscaler.status().is_some_and(|status| status.desired_scale == Some(0))
        && cluster.pods_of(revision).is_empty();
    let found = cluster.deployments.get(&Key::of(revision).sibling(deployment::name(revision)));
    if let Some(found) = found.filter(|found| is_spent && is_child(&**found, revision)) {
        cluster
            .deployments
            .delete(&*found)
            .await
            .with_context(|| format!("cannot delete the Deployment {:?}", found.name_any()))?;
    }
    Ok(is_spent)
}

/// A refusal by a quota is no failure while an earlier revision is giving back its share. Returns when that ends.
pub fn await_handover(cluster: &Cluster, revision: &Revision, health: &mut Health, now: Timestamp) -> Option<Duration> {
    if !health.resources.is_false() || !health.resources.message.contains("exceeded quota") {
        return None;
    }
    let configuration = Key::from_label(revision, keys::CONFIGURATION)?;
    // The Revision that this one replaces may not be labelled yet.
    let leaves_at = |other: &Revision| match other.routing_state() {
        RoutingState::Reserve => other.routing_changed(),
        _ => revision.creation_timestamp().map(|created| created.0).filter(|_| !other.is_ready()),
    };
    let mut earlier = cluster.revisions.related(&configuration);
    earlier.retain(|other| other.configuration_generation() < revision.configuration_generation());
    let left = HANDOVER - now.duration_since(earlier.iter().filter_map(|other| leaves_at(other)).max()?);
    if revision.routing_state() == RoutingState::Reserve || !left.is_positive() {
        return None;
    }
    let message = format!("Waiting for an earlier Revision to give back its quota. {}", health.resources.message);
    *health = Health::both(Condition::waiting("AwaitingQuota", message));
    Some(left.unsigned_abs())
}
