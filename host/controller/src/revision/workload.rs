//! Writes a Revision's PodAutoscaler and Deployment, and judges the Revision's health by them and by its pods.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    autoscaling::{ACTIVE, PodAutoscaler, SCALE_TARGET_INITIALIZED, SLOW_WAKE},
    pod::Pod,
    serving::{Revision, RevisionStatus},
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::queue::{BLOCKED_RETRY, soonest};
use futures::future::{OptionFuture, join};
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;

use super::{
    autoscaler,
    deployment::{self, Prepared},
    first_response,
    health::Health,
    pod_events, pod_failure, pod_inputs, quota, readiness_failure, room, trial,
};
use crate::{
    children::{report_optional_write, retry_delay},
    context::Reconciliation,
};

/// No watch reports that a quota has room again.
const QUOTA_RETRY: Duration = Duration::from_secs(2);

/// Info conditions, present only while a write fails.
pub const DEPLOYMENT_DELETED: &str = "DeploymentDeleted";
pub const SCALED: &str = "Scaled";

/// Also returns when to check again. `build` is the condition `BuildSucceeded`.
pub async fn reconcile(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    build: Option<&Condition>,
    status: &mut RevisionStatus,
) -> anyhow::Result<(Health, Option<Duration>)> {
    let (cluster, now) = (&pass.cluster, pass.now);
    let pods = cluster.pods_of(revision);
    let helper_image = deployment::upgrade::helper_image(&cluster.environment.helper_image, &pods, status);
    // A first pod that is certain to be wanted does not wait for the scaling loop to say so.
    let starts_with_pod = autoscaler::will_start_with_pod(cluster, revision, status);
    let early = OptionFuture::from(starts_with_pod.then(|| prepare(pass, revision, build, status, &helper_image)));
    let (autoscaler, early) = join(autoscaler::reconcile(cluster, revision, status), early).await;
    let autoscaler = match autoscaler? {
        Ok(autoscaler) => autoscaler,
        Err(refusal) => return Ok((Health::of_resources(refusal.clone()), Some(retry_delay(&refusal)))),
    };
    autoscaler::copy_status(&autoscaler, status, now);

    let released = quota::release_deployment(pass, revision, &autoscaler).await;
    report_optional_write(&mut status.common, DEPLOYMENT_DELETED, &released, now);
    // Even with no pods, a new Deployment costs Kubernetes requests that another revision's cold start would wait for.
    let needs_deployment =
        starts_with_pod || status.desired_replicas > Some(0) || deployment::find(cluster, revision).is_some();
    let mut deployment = None;
    if needs_deployment && matches!(released, Ok(false)) {
        let prepared = match early {
            Some(prepared) => prepared?,
            None => prepare(pass, revision, build, status, &helper_image).await?,
        };
        let applied = match prepared {
            Ok(prepared) => prepared.apply(cluster).await?,
            Err(refusal) => Err(refusal),
        };
        match applied {
            Ok(applied) => deployment = Some(applied),
            Err(refusal) => {
                let (retry, mut health) = (retry_delay(&refusal), Health::of_resources(refusal));
                let handover = quota::await_handover(cluster, revision, &mut health, now);
                return Ok((health, soonest([Some(retry), handover.map(|_| QUOTA_RETRY)])));
            }
        }
    }
    let (health, recheck) = assess_health(pass, revision, &autoscaler, deployment.as_deref(), &pods, status).await;
    Ok((health, soonest([recheck, released.is_err().then_some(BLOCKED_RETRY)])))
}

/// Does all that must precede a write of the Deployment.
async fn prepare(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    build: Option<&Condition>,
    status: &RevisionStatus,
    helper_image: &str,
) -> anyhow::Result<Result<Prepared, Condition>> {
    let is_first = deployment::find(&pass.cluster, revision).is_none();
    let stored = OptionFuture::from(is_first.then(|| pod_inputs::store(pass, revision, build, status)));
    let (stored, prepared) = join(stored, deployment::prepare(pass, revision, status, helper_image.into())).await;
    stored.transpose()?;
    prepared
}

/// Each step may replace what the earlier ones have found.
async fn assess_health(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    autoscaler: &PodAutoscaler,
    deployment: Option<&Deployment>,
    pods: &[Arc<Pod>],
    status: &mut RevisionStatus,
) -> (Health, Option<Duration>) {
    let (cluster, links, config, now) = (&pass.cluster, &pass.links, pass.cluster.config(), pass.now);
    let mut health = pod_failure::health(revision, autoscaler, deployment, pods);
    if config.deployment.is_always_schedulable && health.resources.reason == pod_failure::UNSCHEDULABLE {
        health = Health::both(Condition { status: ConditionStatus::Unknown, ..health.resources });
    }
    let room_recheck = room::explain(cluster, revision, &mut health, now);
    let handover_ends = quota::await_handover(cluster, revision, &mut health, now);
    let events_recheck = pod_events::explain_pending_pod(cluster, pods, &mut health, now).await;

    let deadline = config.deployment.progress_deadline(revision.annotations());
    let serving = Vec::from_iter(pods.iter().filter(|pod| links.is_serving(pod)).cloned());
    let mut readiness_recheck = None;
    match serving.first() {
        _ if !autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true() => {}
        Some(pod) => readiness_failure::record_startup_time(pod, status, now),
        None => {
            let lost = |pod: &Pod| links.lost_readiness(pod);
            // An app that is slow to end has not failed, so the pod that replaces it decides.
            let is_slow_wake = autoscaler.condition(ACTIVE).reason == SLOW_WAKE;
            let pods = Vec::from_iter(pods.iter().filter(|pod| !is_slow_wake || lost(pod).is_none()).cloned());
            readiness_recheck = readiness_failure::check(revision, &pods, lost, deadline, status, &mut health, now);
        }
    }
    let inputs = trial::TrialInputs {
        pods,
        serving: &serving,
        has_answered: first_response::is_unrecorded(links, revision),
        controller_started: pass.started,
        deadline,
        now,
    };
    let trial_recheck = trial::check(revision, &inputs, status, &mut health);

    let scaling_failure = autoscaler::failure(autoscaler);
    if let Some(failure) = &scaling_failure
        && !health.has_failed()
        && (serving.is_empty() || !health.is_good())
    {
        health = Health::of_resources(failure.clone());
    }
    status.common.set_info_condition(SCALED, scaling_failure, now);
    (health, soonest([room_recheck, handover_ends, events_recheck, readiness_recheck, trial_recheck]))
}
