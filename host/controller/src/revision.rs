//! Reconciles a Revision: runs its build, pins its images to digests, and gives it a PodAutoscaler and, from when it
//! first needs a pod, a Deployment. A Wasm Revision may go to the shared runner instead.

pub mod autoscaler;
pub mod build;
mod deployment;
pub mod digests;
pub mod first_response;
mod health;
mod image_cache;
mod node_pulls;
mod pod_events;
mod pod_failure;
mod pod_inputs;
mod quota;
mod readiness_failure;
pub mod room;
pub mod routing_state;
mod standby;
#[cfg(test)]
mod tests;
pub mod trial;
mod variables;
pub mod wasm;
mod workload;

use std::sync::Arc;

use anyhow::Context as _;
use ebb_api::{
    serving::{Revision, RevisionStatus},
    status::{Condition, HasConditions, READY},
};
use ebb_kube::{
    Cluster, Key,
    queue::{BLOCKED_RETRY, ReconcileResult, soonest},
};
use kube::ResourceExt;

use self::{
    digests::{DigestLookups, LookupState},
    health::{CONTAINER_MISSING, Health},
    wasm::RevisionSources,
};
use crate::{children::report_optional_write, context::Reconciliation};

/// Info conditions, present only while a write fails.
const ANSWER_RECORDED: &str = "AnswerRecorded";
const IMAGES_NAMED: &str = "ImagesNamed";

pub async fn reconcile(
    pass: &Reconciliation<'_>,
    digests: &DigestLookups,
    sources: &RevisionSources,
    key: &Key,
) -> ReconcileResult {
    let (cluster, now) = (&pass.cluster, pass.now);
    let Some(revision) = cluster.revisions.get_live(key) else {
        digests.forget(key);
        wasm::unassign(pass, sources, key);
        return Ok(None);
    };
    let revision = routing_state::update(cluster, revision, now).await.context("cannot label the Revision")?;
    let recorded = first_response::record(pass, &revision).await;
    let revision = recorded.as_ref().map_or(revision, Arc::clone);
    let mut status = revision.cloned_status();
    status.log_url = cluster.config().log_url(&revision.uid().unwrap_or_default());
    report_optional_write(&mut status.common, ANSWER_RECORDED, &recorded, now);

    let build = Box::pin(build::reconcile(pass, &revision, &mut status)).await?;
    let built = build.as_ref().map(|(condition, _)| condition);
    let (health, requeue) = match &build {
        Some((condition, requeue)) if !condition.is_true() => {
            let waiting = Condition::waiting("AwaitingBuild", "No pod starts before the build has succeeded.");
            (Health::both(waiting), *requeue)
        }
        _ => match pin_images(pass, digests, &revision, &mut status) {
            Some(unpinned) => (unpinned, None),
            None if revision.spec.is_wasm() => {
                Box::pin(wasm::reconcile(pass, sources, &revision, built, &mut status)).await?
            }
            None => Box::pin(workload::reconcile(pass, &revision, built, &mut status)).await?,
        },
    };
    health.report(&revision, built, &mut status, now);
    let revision = with_stored_status(cluster, revision);
    // Only the status stores a build's outcome, and the digests that the pods run.
    let has_deployment = deployment::find(cluster, &revision).is_some();
    let is_needed = build.is_some()
        || changes_instances(&revision, &status)
        || (has_deployment && !pod_inputs::are_stored(&revision, &status));
    let is_new = revision.status().is_none_or(|stored| stored.desired_replicas.is_none());
    if is_needed || !pass.throttle.defers_as(is_new, &*revision, &status, &status.common.condition(READY)) {
        cluster.revisions.update_status(&*revision, status.clone()).await?;
    }

    // The Images come last, since a Route may be waiting for the status.
    let (images, before) = (image_cache::create_images(cluster, &revision, &status).await, status.common.clone());
    report_optional_write(&mut status.common, IMAGES_NAMED, &images, now);
    if status.common != before {
        cluster.revisions.update_status(&*with_stored_status(cluster, revision), status).await?;
    }
    Ok(soonest([requeue, (recorded.is_err() || images.is_err()).then_some(BLOCKED_RETRY)]))
}

/// The proxies read from the status where a Wasm Revision runs, and how many instances it has in the runner.
fn changes_instances(revision: &Revision, status: &RevisionStatus) -> bool {
    let (isolation, count) = revision.status().map_or((None, None), |it| (it.isolation, it.desired_replicas));
    isolation != status.isolation || (revision.is_shared() && count != status.desired_replicas)
}

/// The Revision as it is after this reconcile's writes.
fn with_stored_status(cluster: &Cluster, revision: Arc<Revision>) -> Arc<Revision> {
    let stored = cluster.revisions.get(&Key::of(&*revision));
    stored.filter(|stored| stored.metadata.uid == revision.metadata.uid).unwrap_or(revision)
}

/// Puts the images' digests in `status`. Until they are known, returns the health to report.
fn pin_images(
    pass: &Reconciliation,
    digests: &DigestLookups,
    revision: &Arc<Revision>,
    status: &mut RevisionStatus,
) -> Option<Health> {
    let (cluster, has_looked_up) = (&pass.cluster, !status.container_statuses.is_empty());
    if has_looked_up {
        node_pulls::pin_from_pods(cluster, revision, status, pass.now);
        if node_pulls::unpinned(status).is_empty() {
            digests.forget(&Key::of(&**revision));
            return None;
        }
    }
    let waiting = Condition::waiting("ResolvingDigests", "Looking up the digests of the images.");
    match digests.get_or_start(&build::with_built_image(revision, status), cluster.config()) {
        LookupState::Done(found) => {
            if !has_looked_up {
                standby::settle(cluster, revision, &found.entrypoints, status, pass.now);
            }
            node_pulls::record_lookup(found, status, pass.now);
            None
        }
        // The outcome of the node's pull says whether the image is there.
        _ if has_looked_up => None,
        LookupState::Pending => Some(Health::both(waiting)),
        LookupState::Delayed(message) => Some(Health::both(Condition::waiting(waiting.reason, message))),
        LookupState::Failed(message) => {
            Some(Health { container: Condition::failed(CONTAINER_MISSING, message), resources: waiting })
        }
    }
}
