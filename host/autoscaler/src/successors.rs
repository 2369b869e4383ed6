//! Finds a revision that waits for the room which a pod in standby, or one without traffic, holds.

use ebb_api::{
    keys,
    pod::replica_failure,
    serving::{Revision, RoutingState},
    status::HasConditions,
};
use ebb_kube::{Cluster, Key};
use ebb_link_server::LinkServer;
use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use crate::{clock::elapsed, target::ScaleTarget};

pub fn exceeds_quota(deployment: &Deployment) -> bool {
    replica_failure(deployment).and_then(|it| it.message.as_ref()).is_some_and(|it| it.contains("exceeded quota"))
}

/// A newer Revision that is past its progress deadline does not count, since it may never fit.
pub fn is_quota_needed(cluster: &Cluster, revision: &Revision, now: Timestamp) -> bool {
    let Some(configuration) = Key::from_label(revision, keys::CONFIGURATION) else { return false };
    let config = cluster.config();
    cluster.revisions.by_index(&configuration).iter().any(|other| {
        let deployment = || cluster.deployments.get(&configuration.sibling(ScaleTarget::name(other)));
        let age = other.creation_timestamp().map(|created| elapsed(created.0, now)).unwrap_or_default();
        other.configuration_generation() > revision.configuration_generation()
            && !other.is_ready()
            && age < config.deployment.progress_deadline(other.annotations())
            && deployment().is_some_and(|deployment| exceeds_quota(&deployment))
    })
}

/// Whether a Revision of the same Configuration that a Route uses has a pod for which there is no room.
pub fn is_room_needed(cluster: &Cluster, links: &LinkServer, revision: &Revision) -> bool {
    let siblings = Key::from_label(revision, keys::CONFIGURATION).map(|key| cluster.revisions.by_index(&key));
    let mut routed = siblings.iter().flatten().filter(|other| other.routing_state() == RoutingState::Active);
    routed.any(|other| ScaleTarget::find(cluster, links, other).lacks_room())
}
