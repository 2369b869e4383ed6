//! Keeps a shared runner in each namespace that has shared Revisions.
//!
//! The Deployment owns the runner's other objects, so they go with it. It is made with no replicas, and gets its first
//! once those objects exist.

mod count;
mod manifest;
mod network_policy;
mod pod_failure;
mod resources;
mod secrets;
#[cfg(test)]
mod tests;
pub mod triggers;

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ebb_api::{pod::replica_failure, serving::Revision, status::Condition, wasm::runner::is_labelled};
use ebb_kube::{
    Cluster, Key,
    apply::REFUSED,
    children::{Child, NOT_OWNED},
    dynamic::{Selector, WatchScope},
    queue::{BLOCKED_RETRY, ReconcileResult, soonest},
};
use futures::future::{join, try_join};
use k8s_openapi::{
    api::{apps::v1::Deployment, core::v1::Namespace},
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{Api, CustomResourceExt, ResourceExt, api::ListParams};

use self::manifest::Manifest;
use crate::{
    children::retry_delay,
    context::{Context, Reconciliation},
};

/// How often the usage is read, while it could change the count.
const USAGE_RECHECK: Duration = Duration::from_secs(10);

/// Why no runner of the namespace is up. `None` if one is ready, or is only starting.
pub fn problem(context: &Context, namespace: &str) -> Option<Condition> {
    context.runner_problems.lock().get(namespace).cloned()
}

/// Why the namespace cannot have a runner, if Kubernetes refuses its pods or its objects, and none runs.
pub fn is_refused(context: &Context, namespace: &str) -> Option<String> {
    let is_refusal =
        |it: &Condition| it.is_false() && [pod_failure::FAILED_CREATE, REFUSED, NOT_OWNED].contains(&&*it.reason);
    problem(context, namespace).filter(is_refusal).map(|refusal| refusal.message)
}

/// The memory limit of the namespace's runner, as far as it is known.
pub fn memory_bytes(context: &Context, namespace: &str) -> u64 {
    let setting = context.cluster.config().deployment.runner.resources.memory_limit();
    let known = context.runner_memory.lock().get(namespace).copied();
    known.filter(|(made_for, _)| *made_for == setting).map_or(setting, |(_, fitted)| fitted)
}

fn set_memory_bytes(context: &Context, namespace: &str, fitted: u64) {
    let setting = context.cluster.config().deployment.runner.resources.memory_limit();
    let earlier = memory_bytes(context, namespace);
    match fitted == setting {
        true => context.runner_memory.lock().remove(namespace),
        false => context.runner_memory.lock().insert(namespace.into(), (setting, fitted)),
    };
    if earlier != fitted {
        context.links.runners.recheck(namespace);
    }
}

/// Why the nodes cannot pull ebb's image for the runner, if that is so and none runs.
pub fn why_unpullable(context: &Context, namespace: &str) -> Option<String> {
    problem(context, namespace).filter(|it| it.is_false() && it.reason.contains("Image")).map(|it| it.message)
}

/// Unless a runner is ready, this becomes the namespace's [`problem`].
pub fn report_failure(context: &Context, key: &Key, failure: Condition) {
    set_problem(context, key, pod_failure::find(&context.cluster, key, Some(failure)));
}

/// `key` is that of the Deployment.
pub async fn reconcile(pass: &Reconciliation<'_>, key: &Key) -> ReconcileResult {
    let cluster = &pass.cluster;
    if !is_wanted(pass, &key.namespace) {
        if let Some(deployment) = cluster.runner_deployments.get_live(key) {
            cluster.runner_deployments.delete(&deployment).await.context("cannot delete the runner's Deployment")?;
        }
        set_problem(pass, key, None);
        return Ok(None);
    }
    // Kubernetes deletes a namespace's Revisions only once its pods are gone, and a stopping runner stays for as long as
    // it has a revision that no other serves.
    let is_terminating = is_terminating(pass, &key.namespace).await;
    pass.links.runners.set_terminating(&key.namespace, is_terminating);
    if is_terminating {
        return Ok(None);
    }
    let (refusal, recheck) = match apply(pass, key).await? {
        Ok(outcome) => outcome,
        Err(refusal) => (Some(refusal), None),
    };
    let retry = refusal.as_ref().map(retry_delay);
    set_problem(pass, key, pod_failure::find(cluster, key, refusal));
    Ok(soonest([retry, recheck]))
}

fn is_wanted(Context { cluster, links, .. }: &Context, namespace: &str) -> bool {
    let is_shared_here = |it: &Arc<Revision>| it.is_shared() && it.metadata.namespace.as_deref() == Some(namespace);
    links.runners.load(namespace).revisions > 0 || cluster.revisions.all().iter().any(is_shared_here)
}

async fn is_terminating(pass: &Reconciliation<'_>, namespace: &str) -> bool {
    let found =
        pass.subscription.list(WatchScope::of("v1", "Namespace"), Selector::Object(Key::new("", namespace))).await;
    found.iter().flatten().filter_map(|it| it.parse::<Namespace>()).any(|it| it.metadata.deletion_timestamp.is_some())
}

/// Returns what is wrong though the Deployment is written, and when to check again. The inner error is why it is not.
async fn apply(
    pass: &Reconciliation<'_>,
    key: &Key,
) -> anyhow::Result<Result<(Option<Condition>, Option<Duration>), Condition>> {
    let (cluster, config) = (&*pass.cluster, pass.cluster.config());
    let found = cluster.runner_deployments.find_any(key).await?;
    if let Some(obstacle) = found.as_deref().and_then(why_unusable) {
        return Ok(Err(obstacle));
    }
    let write = async |found, manifest: &Manifest, replicas| -> anyhow::Result<Child<Deployment>> {
        cluster.runner_deployments.apply_own(found, manifest.build(key, &config, replicas)?).await
    };
    let mut manifest = Manifest { image: cluster.environment.helper_image.clone(), ..Manifest::default() };
    if !cluster.environment.capabilities.runs_helpers {
        // The node runs it in process.
        return Ok(write(found, &manifest, 1).await?.map(|_| (None, None)));
    }

    let authority = pass.links.certificates.authority().context("the certificate authority is not loaded")?;
    let resources = resources::find(cluster, key, &config.deployment.runner.resources, found.as_deref());
    let (resources, (owner, pull_secrets)) =
        try_join(resources, try_join(owner(cluster, found.as_deref()), secrets::pull_secret_names(cluster, key)))
            .await?;
    set_memory_bytes(pass, &key.namespace, resources.resources.memory_limit());
    manifest = Manifest {
        owner,
        pull_secrets,
        resources: Some(resources),
        secret: Some(secrets::name(&authority)),
        ..manifest
    };
    let found = match found {
        Some(found) => found,
        None => match write(None, &manifest, 0).await? {
            Ok(created) => created,
            Err(refusal) => return Ok(Err(refusal)),
        },
    };
    let (secrets, policy) = join(secrets::apply(pass, &found, &authority), network_policy::apply(pass, &found)).await;
    if let Err(refusal) = secrets? {
        return Ok(Err(refusal));
    }

    let (settings, load) = (&config.deployment.runner, pass.links.runners.load(&key.namespace));
    let current = found.spec.as_ref().and_then(|spec| spec.replicas).map_or(0, i32::unsigned_abs);
    let replicas = count::decide(current, settings.min_replicas..=settings.max_replicas, &load);
    let may_change = replicas > settings.min_replicas || (replicas < settings.max_replicas && load.instances > 1);
    // No watch tells of a change to a quota or a LimitRange.
    let recheck = soonest([may_change.then_some(USAGE_RECHECK), replica_failure(&found).map(|_| BLOCKED_RETRY)]);
    let written = write(Some(found), &manifest, replicas).await?;
    let policy_refusal = policy?;
    Ok(written.map(|_| (policy_refusal, recheck)))
}

fn why_unusable(found: &Deployment) -> Option<Condition> {
    let name = found.name_any();
    if !is_labelled(found.labels()) {
        let message =
            format!("The Deployment {name:?} is not ebb's, and the shared runner needs that name. Rename it.");
        return Some(Condition::failed(NOT_OWNED, message));
    }
    let waiting =
        || Condition::waiting(NOT_OWNED, format!("Waiting for the earlier Deployment {name:?} to be deleted."));
    found.metadata.deletion_timestamp.is_some().then(waiting)
}

/// The definition of Revisions. Deleting it deletes every Revision, and no controller may be left to remove the runners.
async fn owner(cluster: &Cluster, found: Option<&Deployment>) -> anyhow::Result<Option<OwnerReference>> {
    let name = Revision::crd_name();
    if let Some(known) = found.and_then(|found| found.owner_references().iter().find(|owner| owner.name == name)) {
        return Ok(Some(known.clone()));
    }
    let (definitions, named) =
        (Api::<CustomResourceDefinition>::all(cluster.client.clone()), format!("metadata.name={name}"));
    match definitions.list_metadata(&ListParams::default().fields(&named)).await {
        Ok(listed) => Ok(listed.items.first().and_then(|it| kube::Resource::owner_ref(it, &()))),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        Err(error) => Err(error).context("cannot read the definition of Revisions"),
    }
}

fn set_problem(context: &Context, Key { namespace, .. }: &Key, problem: Option<Condition>) {
    let earlier = match problem.clone() {
        Some(problem) => context.runner_problems.lock().insert(namespace.clone(), problem),
        None => context.runner_problems.lock().remove(namespace),
    };
    if earlier != problem {
        context.links.runners.recheck(namespace);
    }
}
