//! Frees the quota that a failed revision holds, for the revision that replaces it.

use std::time::Duration;

use anyhow::Context as _;
use ebb_api::{
    autoscaling::{PodAutoscaler, SCALE_TARGET_INITIALIZED},
    keys,
    serving::{Revision, RoutingState},
    status::{Condition, HasConditions},
};
use ebb_autoscaler::ScaleTarget;
use ebb_kube::{Cluster, Key, owners::is_child};
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

use super::{deployment, health::Health};
use crate::context::Context;

/// Long enough for the earlier revision's grace period, for its pods to end, and for Kubernetes to try again.
const HANDOVER_TIMEOUT: SignedDuration = SignedDuration::from_secs(90);

/// Deletes the empty Deployment of a revision that never became ready and has no Route, since a quota may count
/// Deployments too. Returns whether the revision should have no Deployment.
pub async fn release_deployment(
    Context { cluster, links, .. }: &Context,
    revision: &Revision,
    autoscaler: &PodAutoscaler,
) -> anyhow::Result<bool> {
    let is_abandoned = revision.routing_state() == RoutingState::Reserve
        && !autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true()
        && autoscaler.status().is_some_and(|status| status.desired_scale == Some(0))
        && ScaleTarget::find(cluster, links, revision).is_empty();
    let found = deployment::find(cluster, revision);
    if let Some(found) = found.filter(|found| is_abandoned && is_child(&**found, revision)) {
        cluster
            .deployments
            .delete(&*found)
            .await
            .with_context(|| format!("cannot delete the Deployment {:?}", found.name_any()))?;
    }
    Ok(is_abandoned)
}

/// A refusal by a quota is no failure while an earlier revision gives back its share. Returns the time left for that.
pub fn await_handover(cluster: &Cluster, revision: &Revision, health: &mut Health, now: Timestamp) -> Option<Duration> {
    if !health.resources.is_false() || !health.resources.message.contains("exceeded quota") {
        return None;
    }
    let configuration = Key::from_label(revision, keys::CONFIGURATION)?;
    // The scaling loop ends a standby whose quota is needed.
    let stands_by =
        |other: &Revision| other.status().is_some_and(|it| it.standby_mode.is_some() && it.desired_replicas == Some(0));
    // The Revision that this one replaces may not be labelled yet.
    let unrouted_at = |other: &Revision| match other.routing_state() {
        RoutingState::Reserve => other.routing_changed(),
        _ => revision.creation_timestamp().map(|created| created.0).filter(|_| !other.is_ready() || stands_by(other)),
    };
    let mut earlier = cluster.revisions.by_index(&configuration);
    earlier.retain(|other| other.configuration_generation() < revision.configuration_generation());
    let left = HANDOVER_TIMEOUT - now.duration_since(earlier.iter().filter_map(|other| unrouted_at(other)).max()?);
    if revision.routing_state() == RoutingState::Reserve || !left.is_positive() {
        return None;
    }
    let message = format!("Waiting for an earlier Revision to give back its quota. {}", health.resources.message);
    *health = Health::both(Condition::waiting("AwaitingQuota", message));
    Some(left.unsigned_abs())
}
