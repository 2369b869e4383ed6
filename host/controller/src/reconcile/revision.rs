//! A Revision is a PodAutoscaler and, from when it first needs a pod, a Deployment.

mod autoscaler;
mod build;
mod component;
mod deployment;
mod diagnosis;
mod hints;
mod probes;
mod quota;
mod resolutions;
mod routing;
mod stall;
#[cfg(test)]
mod tests;
pub mod trial;
mod unready;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ebb_api::{
    autoscaling::{ACTIVE, POLICY_HEALTHY, PodAutoscaler, SCALE_TARGET_INITIALIZED},
    build::BUILD_SUCCEEDED,
    keys,
    pod::Pod,
    serving::{CONTAINER_HEALTHY, RESOURCES_AVAILABLE, Revision, RevisionStatus},
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::{
    Cluster, Key,
    dynamic::Subscription,
    failures::RECONCILE_FAILED,
    owners::is_orphan_of,
    queue::{BLOCKED_RETRY, Outcome, soonest},
};
use jiff::Timestamp;
use kube::{Resource, ResourceExt};
pub use resolutions::Resolutions;
pub use routing::routes_using;
use serde_json::json;

use self::{deployment::Helper, diagnosis::Health, resolutions::Resolution};
use super::{Pace, retry, side_effect};
use crate::context::Context;

/// In the status, so that upgrading ebb restarts no pod.
const HELPER_IMAGE: &str = "ebb.dev/helper-image";

/// Nothing tells of room in a quota.
const HANDOVER_RETRY: Duration = Duration::from_secs(2);

const CONTAINER_MISSING: &str = "ContainerMissing";

/// Conditions that only inform, and are present only while a write fails.
const ANSWER_RECORDED: &str = "AnswerRecorded";
const DEPLOYMENT_DELETED: &str = "DeploymentDeleted";
const IMAGES_NAMED: &str = "ImagesNamed";
const SCALED: &str = "Scaled";

pub async fn reconcile(
    context: &Context,
    subscription: &Subscription,
    resolutions: &Resolutions,
    pace: &Pace,
    key: &Key,
) -> Outcome {
    let cluster = &context.cluster;
    let Some(revision) = cluster.revisions.get_live(key) else {
        resolutions.forget(key);
        return Ok(None);
    };
    let revision = routing::label(cluster, revision).await.context("cannot label the Revision")?;
    let recorded = match trial::has_unrecorded_answer(context, &revision) {
        true => trial::record_answer(context, &revision).await,
        false => Ok(revision.clone()),
    };
    let revision = recorded.as_ref().map_or(revision, Arc::clone);
    let mut status = revision.next_status();
    side_effect(&mut status.common, ANSWER_RECORDED, &recorded, Timestamp::now());

    let built = Box::pin(build::follow(context, subscription, &revision, &mut status)).await?;
    let (health, again) = match &built {
        Some((condition, again)) if !condition.is_true() => {
            (Health::both(Condition::waiting("AwaitingBuild", "No pod starts before the build has succeeded.")), *again)
        }
        _ => match pin_images(context, resolutions, &revision, &mut status) {
            Err(unpinned) => (*unpinned, None),
            Ok(()) => run(context, &revision, &mut status).await?,
        },
    };
    let (generation, now) = (revision.metadata.generation, Timestamp::now());
    let [container, resources] = [(CONTAINER_HEALTHY, health.container), (RESOURCES_AVAILABLE, health.resources)];
    // Nowhere else are a build's outcome and the digests that pods run kept.
    let is_needed = built.is_some() || has_deployment(cluster, &revision);
    match built {
        Some((condition, _)) => {
            status.common.set_conditions(generation, [(BUILD_SUCCEEDED, condition), container, resources], now)
        }
        None => status.common.set_conditions(generation, [container, resources], now),
    }
    status.log_url = context.cluster.config().log_url(&revision.uid().unwrap_or_default());
    if is_needed || !pace.holds_back(&*revision, &status.common.condition(READY)) {
        cluster.revisions.update_status(&*revision, status.clone()).await?;
    }
    // The hints come last, since a Route may be waiting for the status.
    let (hinted, before) = (hints::give(cluster, &revision, &status).await, status.common.clone());
    side_effect(&mut status.common, IMAGES_NAMED, &hinted, now);
    if status.common != before {
        let stored = cluster.revisions.get(key).filter(|stored| stored.metadata.uid == revision.metadata.uid);
        cluster.revisions.update_status(stored.as_deref().unwrap_or(&revision), status).await?;
    }
    Ok(soonest([again, (recorded.is_err() || hinted.is_err()).then_some(BLOCKED_RETRY)]))
}

fn has_deployment(cluster: &Cluster, revision: &Revision) -> bool {
    cluster.deployments.get(&Key::of(revision).sibling(deployment::name(revision))).is_some()
}

/// Whether pods are wanted and there is no Deployment to make them.
pub fn awaits_deployment(cluster: &Cluster, autoscaler: &PodAutoscaler) -> bool {
    let deployment = Key::of(autoscaler).sibling(&autoscaler.spec.scale_target_ref.name);
    autoscaler.status().and_then(|status| status.desired_scale) > Some(0)
        && cluster.deployments.get(&deployment).is_none()
}

/// Whether a change is to more than the queue, the policy's state or a recording, which change often.
pub fn is_concerned(old: &PodAutoscaler, new: &PodAutoscaler) -> bool {
    let scale =
        |autoscaler: &PodAutoscaler| autoscaler.status().map(|status| (status.actual_scale, status.desired_scale));
    (&old.metadata.uid, &old.metadata.annotations, &old.spec, old.common(), scale(old))
        != (&new.metadata.uid, &new.metadata.annotations, &new.spec, new.common(), scale(new))
}

fn pin_images(
    context: &Context,
    resolutions: &Resolutions,
    revision: &Arc<Revision>,
    status: &mut RevisionStatus,
) -> Result<(), Box<Health>> {
    if !status.container_statuses.is_empty() {
        resolutions.forget(&Key::of(&**revision));
        return Ok(());
    }
    let waiting = Condition::waiting("ResolvingDigests", "Looking up the digests of the images.");
    match resolutions.poll(&build::as_built(revision, status), context.cluster.config()) {
        Resolution::Done(digests) => {
            (status.container_statuses, status.init_container_statuses) = (digests.containers, digests.init_containers);
            Ok(())
        }
        Resolution::Pending => Err(Health::both(waiting).into()),
        Resolution::Failed(message) => {
            Err(Health { container: Condition::failed(CONTAINER_MISSING, message), resources: waiting }.into())
        }
    }
}

/// A revision keeps the first, unless none of its pods can pull that.
fn helper_image(current: &str, pods: &[Arc<Pod>], status: &mut RevisionStatus) -> String {
    let kept = status.common.annotations.entry(HELPER_IMAGE.into()).or_insert_with(|| current.into());
    let mut placed = pods.iter().filter(|pod| !pod.status.container_statuses.is_empty()).peekable();
    if placed.peek().is_some() && placed.all(|pod| pod.cannot_pull(kept)) {
        *kept = current.into();
    }
    kept.clone()
}

async fn run(
    context: &Context,
    revision: &Revision,
    status: &mut RevisionStatus,
) -> anyhow::Result<(Health, Option<Duration>)> {
    let (cluster, config, now) = (&context.cluster, context.cluster.config(), Timestamp::now());
    let pods = cluster.pods_of(revision);
    probes::renew(revision, &pods, status);
    let image = helper_image(&context.cluster.environment.helper_image, &pods, status);
    let autoscaler = match autoscaler::reconcile(cluster, revision).await? {
        Ok(autoscaler) => autoscaler,
        Err(condition) => return Ok(blocked(condition)),
    };
    if let Some(scaling) = autoscaler.status() {
        (status.actual_replicas, status.desired_replicas) = (scaling.actual_scale, scaling.desired_scale);
        for name in [ACTIVE, POLICY_HEALTHY] {
            status.common.set_info_condition(name, scaling.common.find(name).map(|named| named.condition.clone()), now);
        }
    }

    // Even with no pods, each new Deployment costs Kubernetes requests that another revision's wake-up would wait for.
    let mut deployment = None;
    let released = quota::release_deployment(cluster, revision, &autoscaler).await;
    side_effect(&mut status.common, DEPLOYMENT_DELETED, &released, now);
    if matches!(released, Ok(false)) && (status.desired_replicas > Some(0) || has_deployment(cluster, revision)) {
        let helper = Helper {
            image,
            // The final dot spares each new pod a walk through its search domains.
            controller: format!(
                "{}.:{}",
                context.cluster.environment.service_host(ebb_api::SYSTEM_NAMESPACE, "ebb-controller"),
                ebb_link::PORT
            ),
            root: context.links.key.get().context("the link key is not loaded")?,
            pull_secrets: match revision.spec.is_wasm() {
                true => {
                    ebb_registry::pull_secrets(&cluster.client, &Key::of(revision).namespace, &revision.spec.pod)
                        .await?
                }
                false => Vec::new(),
            },
        };
        let wanted = deployment::build(revision, status, &helper, &config.deployment)?;
        discard_restored_deployment(cluster, revision).await?;
        match cluster.deployments.apply_child(wanted).await? {
            Ok(applied) => deployment = Some(applied),
            Err(condition) => {
                let (mut health, again) = blocked(condition);
                let handover = quota::await_handover(cluster, revision, &mut health, now);
                return Ok((health, soonest([again, handover.map(|_| HANDOVER_RETRY)])));
            }
        }
    }
    let mut health = diagnosis::health(revision, &autoscaler, deployment.as_deref(), &pods);
    if config.deployment.is_always_schedulable && health.resources.reason == diagnosis::UNSCHEDULABLE {
        health = Health::both(Condition { status: ConditionStatus::Unknown, ..health.resources });
    }
    let handover = quota::await_handover(cluster, revision, &mut health, now);
    let stalled = stall::explain(cluster, &pods, &mut health, now).await;

    let (links, deadline) = (&context.links, config.deployment.progress_deadline(revision.annotations()));
    let serving = Vec::from_iter(pods.iter().filter(|pod| links.is_serving(pod)).cloned());
    let mut probed = None;
    match serving.first() {
        _ if !autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true() => {}
        Some(pod) => unready::note_startup(pod, status, now),
        None => {
            let lost = |pod: &Pod| links.lost_readiness(pod);
            probed = unready::explain(revision, &pods, lost, deadline, status, &mut health, now);
        }
    }
    let evidence = trial::Evidence {
        pods: &pods,
        serving: &serving,
        has_answered: trial::has_unrecorded_answer(context, revision),
        listening_since: links.listening_since,
        deadline,
        now,
    };
    let tried = trial::judge(revision, &evidence, status, &mut health);

    let unscaled = Some(autoscaler.condition(READY)).filter(|ready| ready.reason == RECONCILE_FAILED);
    if let Some(condition) =
        unscaled.clone().filter(|_| !health.has_failed() && (serving.is_empty() || !health.is_good()))
    {
        health = Health::short_of(condition);
    }
    status.common.set_info_condition(SCALED, unscaled, now);
    Ok((health, soonest([handover, stalled, probed, tried, released.is_err().then_some(BLOCKED_RETRY)])))
}

/// A Deployment from a backup selects pods by the uid that its Revision had then, and a selector cannot change. So it
/// gets that Revision back as its owner, which makes Kubernetes delete it with its pods.
async fn discard_restored_deployment(cluster: &Cluster, revision: &Revision) -> anyhow::Result<()> {
    if let Some(found) = cluster.deployments.get(&Key::of(revision).sibling(deployment::name(revision)))
        && is_orphan_of(&*found, revision)
        && let Some(earlier) =
            found.labels().get(keys::REVISION_UID).filter(|uid| Some(*uid) != revision.uid().as_ref())
    {
        let mut owner = json!(revision.owner_ref(&()));
        owner["uid"] = json!(earlier);
        let patched = cluster.deployments.patch(&*found, json!({"metadata": {"ownerReferences": [owner]}}));
        patched.await.with_context(|| format!("cannot replace the Deployment {:?}", found.name_any()))?;
    }
    Ok(())
}

fn blocked(condition: Condition) -> (Health, Option<Duration>) {
    (Health::short_of(condition.clone()), retry::<()>(&Err(condition)))
}
