//! A Revision waits for its build. Revisions with the same order share one run, whose objects they all own.

mod objects;
mod siblings;

use std::{sync::Arc, time::Duration};

use ebb_api::{
    build::{BUILD, BUILD_SUCCEEDED, BUILDING, Build, BuildRef, Order, PODS, REBUILD},
    names,
    serving::{Revision, RevisionStatus, RoutingState},
    status::{Condition, HasConditions},
};
use ebb_kube::{
    dynamic::Subscription,
    queue::{BLOCKED_RETRY, yielding},
};
use ebb_plugins::adapters::{Adapters, GENERIC, Unplanned, kind_of};
use ebb_sandbox::{
    World,
    build::{Progress, Running},
};
use oci_spec::image::Digest;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use self::{objects::Objects, siblings::Siblings};
use super::stall;
use crate::context::Context;

/// How long a new leader waits for the adapters to load, lest another one take their kinds.
const LOADING: Duration = Duration::from_secs(20);

/// The reason of a Revision whose build waits for another one to end.
const QUEUED: &str = "Queued";
const QUEUE_POLL: Duration = Duration::from_secs(1);

/// In the Revision's status. It outlives the objects, which a build system may prune.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Run {
    adapter: String,
    objects: Vec<BuildRef>,
    has_ended: bool,
    /// By its digest, where that is known.
    image: Option<String>,
    /// Its objects are being deleted, since a newer build has taken its place.
    is_stopping: bool,
    /// What Kubernetes last said of why no step runs.
    hindrance: Option<String>,
}

impl Run {
    fn of(status: &RevisionStatus) -> Option<Self> {
        serde_json::from_str(status.common.annotations.get(BUILD)?).ok()
    }
}

/// What holds a build up, and may pass.
enum Obstacle {
    HasConditions(Condition),
    Error(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Obstacle {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

fn obstacle(reason: &str, message: impl Into<String>) -> Obstacle {
    Obstacle::HasConditions(Condition::failed(reason, message))
}

fn adapter_failed(cause: String) -> Obstacle {
    obstacle("PluginFailed", format!("The build cannot go on: {cause}"))
}

/// The condition `BuildSucceeded` if the Revision has a build, and when to look again.
pub async fn follow(
    context: &Context,
    subscription: &Subscription,
    revision: &Revision,
    status: &mut RevisionStatus,
) -> anyhow::Result<Option<(Condition, Option<Duration>)>> {
    let mut run = Run::of(status);
    if run.as_ref().is_some_and(|run| run.has_ended) {
        return Ok(Some((revision.condition(BUILD_SUCCEEDED), None)));
    }
    let objects = Objects { context, subscription, revision };
    let outcome = match (Order::of(revision), &revision.spec.build_ref) {
        (Some(order), _) => advance(&objects, &order, &mut run, status).await,
        (None, Some(reference)) => await_other(&objects, reference, run.get_or_insert_default(), status).await,
        (None, None) => return Ok(None),
    };
    match &run {
        Some(run) => status.common.annotations.insert(BUILD.into(), serde_json::to_string(run)?),
        None => status.common.annotations.remove(BUILD),
    };
    match outcome {
        Ok(condition) if condition.reason == QUEUED => {
            Ok(Some((Condition::waiting(BUILDING, condition.message), Some(QUEUE_POLL))))
        }
        // Events are not watched.
        Ok(condition) if condition.reason == BUILDING => Ok(Some((condition, Some(stall::PATIENCE.unsigned_abs())))),
        Ok(condition) => Ok(Some((condition, None))),
        Err(Obstacle::HasConditions(condition)) => Ok(Some((condition, Some(BLOCKED_RETRY)))),
        Err(Obstacle::Error(error)) => Err(error),
    }
}

/// The Revision with the image that its build has made in place of the tag.
pub fn as_built(revision: &Arc<Revision>, status: &RevisionStatus) -> Arc<Revision> {
    let (mut built, serving) = (revision.clone(), revision.spec.serving_index());
    if let Some(image) = Run::of(status).and_then(|run| run.image)
        && let Some(container) = Arc::make_mut(&mut built).spec.pod.containers.get_mut(serving)
    {
        container.image = Some(image);
    }
    built
}

async fn advance(
    objects: &Objects<'_>,
    order: &Order,
    run: &mut Option<Run>,
    status: &mut RevisionStatus,
) -> Result<Condition, Obstacle> {
    let Objects { context, revision, .. } = *objects;
    let _ = yielding(timeout(LOADING, context.plugins.settled(World::Build))).await;
    let siblings = Siblings::of(&context.cluster, revision, order);
    if let Some((sibling, theirs)) = siblings.furthest().filter(|(_, theirs)| theirs.has_ended || run.is_none()) {
        objects.share(&theirs.objects, order).await?;
        let found = sibling.next_status();
        status.common.annotations.extend(found.common.annotations.get(PODS).map(|pods| (PODS.into(), pods.clone())));
        // The tag may have moved since.
        let pinned =
            found.container_statuses.get(sibling.spec.serving_index()).and_then(|one| one.image_digest.clone());
        if run.insert(Run { image: pinned.or(theirs.image), ..theirs }).has_ended {
            return Ok(sibling.condition(BUILD_SUCCEEDED));
        }
    }
    let superseded = || Condition::waiting("Superseded", "A newer Revision came before this one's build had ended.");
    if let Some(stale) = run.as_mut().filter(|run| run.is_stopping || siblings.supersede()) {
        stale.is_stopping = objects.delete(&stale.objects).await?;
        if stale.is_stopping && objects.remain(&stale.objects).await? {
            return Ok(superseded());
        }
        // If it is wanted again, it starts afresh.
        run.take_if(|run| run.is_stopping);
    }
    let run = match (run, siblings.in_the_way()) {
        (Some(run), _) => run,
        (None, _) if revision.routing_state() == RoutingState::Reserve => return Ok(superseded()),
        (None, Some(other)) => {
            return Ok(Condition::waiting(
                QUEUED,
                format!("Waiting for the build of {other}, which pushes the same image."),
            ));
        }
        (run @ None, None) => run.insert(start(objects, order).await?),
    };

    let mut observed = Vec::new();
    for reference in &run.objects {
        let Some(object) = objects.read(reference, true).await? else {
            run.has_ended = true;
            let message = format!("The {} {:?} was deleted before it ended.", reference.kind, reference.name);
            return Ok(failure("BuildDeleted", &message));
        };
        observed.push(object);
    }
    observed.extend(objects.pods(order).await);
    if let Some(found) = objects.hindrance(&observed).await {
        run.hindrance = found;
    }
    status.common.annotations.entry(PODS.into()).or_insert_with(|| format!("{BUILD}={}", order.name));
    let progress = observe(objects, run, order, observed).await?;
    if let Progress::Succeeded(Some(digest)) = &progress {
        let bad =
            |_| adapter_failed(format!("the build adapter {} gave the malformed digest {digest:.80?}", run.adapter));
        let digest = digest.parse::<Digest>().map_err(bad)?;
        let image = ebb_api::image::parse(&order.image).ok();
        run.image = image.map(|image| format!("{}/{}@{digest}", image.resolve_registry(), image.repository()));
    }
    Ok(conclude(progress, run, status, failure))
}

async fn start(objects: &Objects<'_>, order: &Order) -> Result<Run, Obstacle> {
    let (calls, adapters) = (&objects.context.plugins.calls, objects.context.plugins.adapters.clone());
    let (namespace, kind) = (objects.namespace(), order.build.kind());
    let adapter =
        calls.run(&Adapters::callee(), &namespace, move || adapters.taking(&kind)).await?.map_err(adapter_failed)?;
    let (planner, request) = (adapter.clone(), adapter.request(&namespace, &order.name, &order.build, &order.image));
    let planned = calls.run(&adapter.callee(), &namespace, move || planner.plan(&request)).await?;
    let planned = planned.map_err(|unplanned| match unplanned {
        Unplanned::Failed(cause) => adapter_failed(cause),
        Unplanned::Invalid(faults) => {
            obstacle("InvalidBuild", format!("spec.build: {}", ebb_policy::describe_faults(&faults)))
        }
    })?;
    if let Some((version, kind)) = planned.iter().map(kind_of).find(|kind| !order.kinds.contains(kind)) {
        let message = format!("The adapter now plans a {kind} ({version}), for which nobody's rights were checked.");
        return Err(Obstacle::HasConditions(failure("NotAdmitted", &message)));
    }
    Ok(Run { adapter: adapter.name.clone(), objects: objects.create(planned, order).await?, ..Run::default() })
}

async fn await_other(
    objects: &Objects<'_>,
    reference: &BuildRef,
    run: &mut Run,
    status: &mut RevisionStatus,
) -> Result<Condition, Obstacle> {
    let Some(object) = objects.read(reference, false).await? else {
        let message = format!("The {} {:?} that buildRef names does not exist yet.", reference.kind, reference.name);
        return Ok(Condition::waiting("BuildMissing", message));
    };
    run.adapter = GENERIC.into();
    let build = Build(serde_json::from_str(&object)?);
    let order = Order { name: reference.name.clone(), build, image: String::new(), kinds: Default::default() };
    let progress = observe(objects, run, &order, vec![object]).await?;
    Ok(conclude(progress, run, status, |reason, message| {
        Condition::failed(reason, format!("The build failed. {message}"))
    }))
}

async fn observe(objects: &Objects<'_>, run: &Run, order: &Order, observed: Vec<String>) -> Result<Progress, Obstacle> {
    let missing =
        || adapter_failed(format!("its adapter {} is not loaded; `kubectl get plugins` says why", run.adapter));
    let adapter = objects.context.plugins.adapters.named(&run.adapter).ok_or_else(missing)?;
    let request = adapter.request(&objects.namespace(), &order.name, &order.build, &order.image);
    let (calls, callee) = (&objects.context.plugins.calls, adapter.callee());
    calls
        .run(&callee, &objects.namespace(), move || adapter.observe(&request, &observed))
        .await?
        .map_err(adapter_failed)
}

fn conclude(
    progress: Progress,
    run: &mut Run,
    status: &mut RevisionStatus,
    failure: fn(&str, &str) -> Condition,
) -> Condition {
    run.has_ended = !matches!(progress, Progress::Running(_));
    let explained = |message: &str| match &run.hindrance {
        Some(cause) => format!("{}. Kubernetes says: {cause}", message.trim_end_matches('.')),
        None => message.into(),
    };
    match progress {
        Progress::Succeeded(_) => Condition::ok(),
        Progress::Failed(found) => {
            let is_word =
                (1..64).contains(&found.reason.len()) && found.reason.bytes().all(|byte| byte.is_ascii_alphanumeric());
            failure(if is_word { &found.reason } else { "BuildFailed" }, &explained(&found.message))
        }
        Progress::Running(Running { message, pod_labels }) => {
            let valid = pod_labels.iter().filter(|(key, value)| names::is_key(key) && names::is_label_value(value));
            let selector = valid.map(|(key, value)| format!("{key}={value}")).reduce(|one, other| one + "," + &other);
            status.common.annotations.extend(selector.map(|selector| (PODS.into(), selector)));
            Condition::waiting(BUILDING, explained(&message))
        }
    }
}

fn failure(reason: &str, message: &str) -> Condition {
    Condition::failed(
        reason,
        format!("The build failed; change it, or the annotation {REBUILD}, to run it again. {message:.3000}"),
    )
}
