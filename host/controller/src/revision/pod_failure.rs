//! Says why a revision has no ready pod, and what to do about it.

#[cfg(test)]
mod tests;

use std::sync::Arc;

use ebb_api::{
    autoscaling::{ACTIVE, PodAutoscaler, SCALE_TARGET_INITIALIZED, TIMED_OUT},
    pod::{ContainerStatus, HELPER_CONTAINER, Pod, replica_failure},
    serving::Revision,
    status::{Condition, HasConditions},
};
use ebb_link::helper::Action;
use jiff::Timestamp;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ContainerStateTerminated, Probe},
};

use super::{health::Health, node_pulls};

/// The reasons for a container to wait that are no failure in themselves.
const TRANSIENT_WAIT_REASONS: [&str; 3] = ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"];

pub const UNSCHEDULABLE: &str = "Unschedulable";

pub fn health(
    revision: &Revision,
    autoscaler: &PodAutoscaler,
    deployment: Option<&Deployment>,
    pods: &[Arc<Pod>],
) -> Health {
    let is_initialized = autoscaler.condition(SCALE_TARGET_INITIALIZED).is_true();
    let has_pod = autoscaler.status().is_some_and(|status| {
        status.actual_scale > Some(0) || (status.standby.is_some() && pods.iter().any(|pod| pod.is_ready()))
    });
    if is_initialized && has_pod {
        return Health::both(Condition::ok());
    }
    let failure = pods.iter().find_map(|pod| pod_failure(pod, revision)).or_else(|| deployment.and_then(refused_pods));
    // A replacement that found no room beside the last pod may still show for a moment after that pod has gone.
    let is_idle = is_initialized && autoscaler.status().and_then(|status| status.desired_scale) == Some(0);
    let failure = failure.filter(|failure| !(is_idle && failure.resources.is_false()));
    // Between two crashes a pod looks as if it were starting, and once it is removed it shows nothing.
    if let Some(failure) = failure.or_else(|| Health::stored_failure(revision).filter(|_| !has_pod)) {
        return failure;
    }
    let (port, active) = (revision.spec.port(), autoscaler.condition(ACTIVE));
    if !is_initialized && active.reason == "Unrouted" {
        return Health::both(Condition::waiting(&active.reason, &active.message));
    }
    if active.reason == TIMED_OUT {
        let serving = revision.spec.pod.containers.get(revision.spec.serving_index());
        let probe = describe_probe(&serving.and_then(|app| app.readiness_probe.clone()).unwrap_or_default(), revision);
        let message = format!(
            "No pod became ready within the progress deadline. Check that the app listens on port {port} ($PORT) and \
             passes its readiness probe ({probe}); a pod's container {HELPER_CONTAINER} logs what the probe finds."
        );
        return Health::of_resources(Condition::failed("ProgressDeadlineExceeded", message));
    }
    Health::both(match is_initialized {
        true => Condition::ok(),
        false => deploying(revision),
    })
}

pub fn deploying(revision: &Revision) -> Condition {
    let port = revision.spec.port();
    Condition::waiting("Deploying", format!("Waiting for the app to listen on 0.0.0.0:{port} and be ready."))
}

fn refused_pods(deployment: &Deployment) -> Option<Health> {
    let mut conditions = deployment.status.as_ref()?.conditions.iter().flatten();
    let no_replica_set = conditions.find(|condition| condition.reason.as_deref() == Some("ReplicaSetCreateError"));
    let failure = replica_failure(deployment).or(no_replica_set)?;
    let message = format!("Kubernetes cannot create a pod: {}", failure.message.as_deref().unwrap_or_default());
    Some(Health::of_resources(Condition::failed(failure.reason.as_deref().unwrap_or("FailedCreate"), message)))
}

fn pod_failure(pod: &Pod, revision: &Revision) -> Option<Health> {
    if let Some(cause) = pod.why_unschedulable() {
        // The scheduler goes on to list why evicting other pods would not help.
        let cause = cause.split(" preemption:").next().unwrap_or(cause);
        let cause = cause.trim_end_matches(" no new claims to deallocate,");
        let field = if cause.contains("Insufficient") { "Lower resources.requests" } else { "Change where it may run" };
        let message = format!("No node can take the pod: {cause} {field}, or add a node that fits.");
        return Some(Health::of_resources(Condition::failed(UNSCHEDULABLE, message)));
    }
    let init =
        pod.status.init_container_statuses.iter().filter_map(|container| container_failure(container, true, revision));
    let main =
        pod.status.container_statuses.iter().filter_map(|container| container_failure(container, false, revision));
    init.chain(main).next().map(Health::of_container)
}

fn container_failure(container: &ContainerStatus, may_end: bool, revision: &Revision) -> Option<Condition> {
    let ContainerStatus { name, state, last_state, image, .. } = container;
    let waiting = state.waiting.as_ref();
    if let Some((reason, waiting)) = waiting
        .and_then(|waiting| waiting.reason.as_deref().zip(Some(waiting)))
        .filter(|(reason, _)| !TRANSIENT_WAIT_REASONS.contains(reason))
    {
        let detail = waiting.message.as_deref().unwrap_or_default();
        let message = match container.cannot_pull() {
            false => format!("Container {name:?} cannot start: {detail}"),
            true if name == HELPER_CONTAINER => {
                format!("The node cannot pull ebb's own image {image:?}, which every pod needs: {detail}")
            }
            true => match revision.status().and_then(|status| node_pulls::unpinned(status).remove(name)) {
                Some(cause) => {
                    format!("Neither ebb nor the node can fetch {image:?}. First, {cause}. The node says: {detail}")
                }
                None => format!("The node cannot pull {image:?}. Check the name and imagePullSecrets. {detail}"),
            },
        };
        return Some(Condition::failed(reason, message));
    }

    let exit = state.terminated.as_ref().or(waiting.and(last_state.terminated.as_ref()))?;
    (exit.exit_code != 0 || !may_end).then(|| container_exited(name, exit, revision))
}

/// For a container that should have kept running.
pub fn container_exited(name: &str, exit: &ContainerStateTerminated, revision: &Revision) -> Condition {
    let (code, output) = (exit.exit_code, exit.message.as_deref().unwrap_or_default().trim());
    let message = match code {
        _ if exit.reason.as_deref() == Some("OOMKilled") => {
            format!("Container {name:?} ran out of memory. Raise resources.limits.memory.")
        }
        0 => format!(
            "Container {name:?} ended. It must keep running, and the app must listen on port {} ($PORT).",
            revision.spec.port()
        ),
        _ if output.is_empty() => format!("Container {name:?} exited with code {code}, and wrote nothing."),
        _ => format!("Container {name:?} exited with code {code}: {output}"),
    };
    let container = revision.spec.pod.containers.iter().find(|container| container.name == name);
    let probes =
        container.into_iter().flat_map(|it| [("liveness", &it.liveness_probe), ("startup", &it.startup_probe)]);
    let probes = probes
        .filter_map(|(kind, probe)| Some(format!("{kind} probe ({})", describe_probe(probe.as_ref()?, revision))));
    // These are the codes of a process that the kubelet has stopped.
    let hint = match (code, probes.reduce(|one, other| format!("{one} or {other}"))) {
        (0 | 137 | 143, Some(probes)) => format!(" It is also stopped when its {probes} fails."),
        _ => String::new(),
    };
    Condition::failed(format!("ExitCode{code}"), message + &hint)
}

/// What a probe does, such as `GET /ready on port 8080`.
pub fn describe_probe(probe: &Probe, revision: &Revision) -> String {
    if let Some(exec) = &probe.exec {
        return format!("the command `{}`", exec.command.as_deref().unwrap_or_default().join(" "));
    }
    let probe = ebb_link::probe::for_helper(probe.clone(), revision.spec.port(), false);
    let port = if probe.port == 0 { revision.spec.port() } else { probe.port };
    match probe.action {
        Action::Http { path, .. } => format!("GET /{} on port {port}", path.trim_start_matches('/')),
        Action::Grpc { .. } => format!("a gRPC health check on port {port}"),
        Action::Tcp => format!("a TCP connection to port {port}"),
    }
}

/// Since when all of a pod's containers have been running.
pub fn running_since(pod: &Pod) -> Option<Timestamp> {
    let started = |container: &ContainerStatus| Some(container.state.running.as_ref()?.started_at.as_ref()?.0);
    pod.status.container_statuses.iter().map(started).collect::<Option<Vec<_>>>()?.into_iter().max()
}
