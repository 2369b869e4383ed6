//! Puts a Wasm Revision in its namespace's shared runner or in pods of its own, and moves it between the two.
//!
//! The proxies and the scaling loop follow `status.isolation`. So the place that a Revision leaves is cleared only by a
//! later reconcile, which has seen the new value stored.

mod assignment;
mod health;
mod injection;
mod isolation;
mod network_policy;
mod obstacle;
mod sources;
mod template;

use std::time::Duration;

use ebb_api::{
    keys,
    serving::{Revision, RevisionStatus, RoutingState},
    status::{Condition, HasConditions},
    wasm::{Isolation, SHARED_RUNNER, SOURCES_CURRENT},
};
use ebb_kube::{
    Cluster, Key,
    queue::{BLOCKED_RETRY, soonest},
};
use ebb_link::runner::LoadState;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;

pub use self::sources::RevisionSources;
use self::{
    assignment::Failure,
    health::{LOADED, Progress},
    obstacle::Obstacle,
};
use super::{
    autoscaler,
    deployment::{self, upgrade::HELPER_IMAGE},
    health::Health,
    pod_failure,
    readiness_failure::STARTUP_SECONDS,
    trial::TRIAL,
    workload::{self, DEPLOYMENT_DELETED, SCALED},
};
use crate::{
    children::{report_optional_write, retry_delay},
    context::Reconciliation,
    runner,
};

/// A proxy may be late to learn that a Revision has lost its traffic.
const UNROUTED_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// Also returns when to check again. `build` is the condition `BuildSucceeded`.
pub async fn reconcile(
    pass: &Reconciliation<'_>,
    sources: &RevisionSources,
    revision: &Revision,
    build: Option<&Condition>,
    status: &mut RevisionStatus,
) -> anyhow::Result<(Health, Option<Duration>)> {
    let (cluster, key) = (&pass.cluster, Key::of(revision));
    let (progress, recheck) = assign(pass, sources, revision, status).await;
    // The assignment stays meanwhile. So the runner's Deployment does too, and Kubernetes keeps trying.
    let refusal = runner::is_refused(pass, &key.namespace).map(Obstacle::refused_runner).or_else(|| {
        // Its own pods would pull ebb's image with these.
        revision.spec.pod.image_pull_secrets.as_ref().filter(|secrets| !secrets.is_empty())?;
        runner::why_unpullable(pass, &key.namespace).map(Obstacle::unpullable_runner)
    });
    let has_pods = has_run_in_pods(cluster, revision);
    let awaits_proxies = progress.is_ok() && !revision.is_shared() && has_older_proxy(pass, has_pods);
    let pod_reason = match (&progress, refusal) {
        (Err(obstacle), _) => Some(obstacle.condition()),
        (Ok(_), Some(refusal)) => Some(refusal.condition()),
        (Ok(_), None) if awaits_proxies => Some(Condition::waiting(
            "AwaitingProxies",
            "The Revision has pods of its own until every proxy is upgraded, and linked to the controller.",
        )),
        (Ok(progress), None) => progress.reason_to_stay().filter(|_| has_pods),
    };
    let (health, requeue) = match (progress, &pod_reason) {
        (Ok(progress), None) => run_shared(pass, revision, &progress, status).await?,
        _ => run_in_pods(pass, revision, build, status).await?,
    };
    let shared = || Condition { message: obstacle::how_to_leave(), ..Condition::ok() };
    status.common.set_info_condition(SHARED_RUNNER, Some(pod_reason.unwrap_or_else(shared)), pass.now);
    Ok((health, soonest([recheck, requeue, awaits_proxies.then_some(BLOCKED_RETRY)])))
}

/// For a Revision that is deleted, or is not to be in the runner.
pub fn unassign(pass: &Reconciliation, sources: &RevisionSources, key: &Key) {
    pass.links.runners.remove(key);
    sources.forget(key);
}

/// Gives the Revision to the runner, or takes it away. Also returns when to do that again.
async fn assign(
    pass: &Reconciliation<'_>,
    sources: &RevisionSources,
    revision: &Revision,
    status: &mut RevisionStatus,
) -> (Result<Progress, Obstacle>, Option<Duration>) {
    let (key, runners) = (Key::of(revision), &pass.links.runners);
    let (is_used, mut recheck) = is_used(&pass.cluster, revision, pass.now);
    let mut outdated = None;
    let outcome = match isolation::check(pass, revision).await {
        Err(obstacle) => {
            sources.forget(&key);
            Err(obstacle)
        }
        Ok(()) if !is_used => {
            unassign(pass, sources, &key);
            Ok(Progress::Unused)
        }
        Ok(()) => {
            let reader = sources.of(revision);
            match assignment::build(pass, &reader, revision, status).await {
                Ok((assignment, deleted)) => {
                    runners.assign(revision, assignment);
                    reader.set_assigned(true);
                    outdated = deleted;
                    Ok(Progress::of(pass, revision))
                }
                Err(Failure::Obstacle(obstacle)) => {
                    reader.set_assigned(false);
                    Err(obstacle)
                }
                Err(Failure::Unresolved(cause)) => {
                    recheck = soonest([recheck, (!cause.is_false()).then_some(BLOCKED_RETRY)]);
                    // An earlier leader may have assigned it.
                    let state = runners.state(revision);
                    if reader.is_assigned() || state == Some(LoadState::Ready) {
                        outdated = Some(cause.message);
                        Ok(Progress::of(pass, revision))
                    } else {
                        Ok(Progress::Unresolved { cause, is_runner_linked: state.is_some() })
                    }
                }
            }
        }
    };
    if outcome.is_err() && !revision.is_shared() {
        runners.remove(&key);
    }
    let outdated = outdated.map(|cause| Condition::failed("Outdated", format!("{cause} The last values stay in use.")));
    status.common.set_info_condition(SOURCES_CURRENT, outdated, pass.now);
    (outcome, recheck)
}

/// Whether requests may come, or a Route may name the Revision at any time. Also returns when that ends by itself.
fn is_used(cluster: &Cluster, revision: &Revision, now: Timestamp) -> (bool, Option<Duration>) {
    let name = revision.name_any();
    let parent = Key::from_label(revision, keys::CONFIGURATION).and_then(|key| cluster.configurations.get(&key));
    let is_latest = parent.is_some_and(|parent| {
        parent.revision_name() == name || parent.status().is_some_and(|it| it.latest.ready.as_ref() == Some(&name))
    });
    let autoscaler = cluster.autoscalers.get(&Key::of(revision));
    let is_active = autoscaler.is_some_and(|it| it.status().is_some_and(|status| status.desired_scale > Some(0)));
    if revision.routing_state() != RoutingState::Reserve || is_latest || is_active {
        return (true, None);
    }
    let left = revision.routing_changed().map(|changed| UNROUTED_GRACE - now.duration_since(changed));
    let left = left.filter(SignedDuration::is_positive).map(SignedDuration::unsigned_abs);
    (left.is_some(), left)
}

/// A proxy of a release without runners would find no instance of a shared Revision, and it serves for a while after it
/// is told to stop. One that is not linked may be such a proxy, which is enough if the Revision `has_pods` anyway.
fn has_older_proxy(pass: &Reconciliation, has_pods: bool) -> bool {
    let mut proxies = pass.cluster.system_pods.all();
    proxies.retain(|pod| pod.is_component("proxy") && !pod.has_ended() && pod.status.phase != "Pending");
    proxies.iter().any(|pod| pass.links.knows_runners(&pod.name_any()).map_or(has_pods, |knows| !knows))
}

/// A release without runners wrote no isolation.
fn has_run_in_pods(cluster: &Cluster, revision: &Revision) -> bool {
    match revision.status().and_then(|status| status.isolation) {
        Some(isolation) => isolation == Isolation::Pod,
        None => {
            revision.status().is_some_and(|status| status.common.annotations.contains_key(HELPER_IMAGE))
                || deployment::find(cluster, revision).is_some()
        }
    }
}

async fn run_shared(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    progress: &Progress,
    status: &mut RevisionStatus,
) -> anyhow::Result<(Health, Option<Duration>)> {
    let (cluster, now) = (&pass.cluster, pass.now);
    status.isolation = Some(Isolation::Shared);
    // These describe pods. A trap ends only its own request, so the runner needs no trial.
    status.common.annotations.retain(|key, _| ![HELPER_IMAGE, STARTUP_SECONDS, TRIAL].contains(&key.as_str()));
    let deleted = if revision.is_shared() { deployment::delete(pass, revision).await } else { Ok(()) };
    report_optional_write(&mut status.common, DEPLOYMENT_DELETED, &deleted, now);

    let autoscaler = match autoscaler::reconcile(cluster, revision, status).await? {
        Ok(autoscaler) => autoscaler,
        Err(refusal) => return Ok((Health::of_resources(refusal.clone()), Some(retry_delay(&refusal)))),
    };
    autoscaler::copy_status(&autoscaler, status, now);
    status.common.set_info_condition(SCALED, autoscaler::failure(&autoscaler), now);
    let deadline = cluster.config().deployment.progress_deadline(revision.annotations());
    let (health, recheck) = health::assess(revision, progress, deadline, status, now);
    Ok((health, soonest([recheck, deleted.is_err().then_some(BLOCKED_RETRY)])))
}

async fn run_in_pods(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    build: Option<&Condition>,
    status: &mut RevisionStatus,
) -> anyhow::Result<(Health, Option<Duration>)> {
    status.isolation = Some(Isolation::Pod);
    status.common.set_info_condition(LOADED, None, pass.now);
    if !revision.is_shared() {
        return workload::reconcile(pass, revision, build, status).await;
    }
    // The pods begin with the next reconcile, and so do not inherit a failure in the runner.
    let condition = if revision.is_ready() { Condition::ok() } else { pod_failure::deploying(revision) };
    Ok((Health::both(condition), None))
}
