//! Says why a namespace has no ready runner, and what to do about it.

use ebb_api::{
    pod::{ContainerStatus, Pod, replica_failure},
    status::{Condition, ConditionStatus},
};
use ebb_kube::{Cluster, Key};
use k8s_openapi::api::apps::v1::Deployment;

pub const FAILED_CREATE: &str = "FailedCreate";

/// In a new namespace, Kubernetes refuses pods with these words until its own controllers have caught up.
const PASSING_REFUSALS: [&str; 2] = ["error looking up service account", "status unknown for quota"];

/// `write_failure` is why one of the runner's objects could not be written.
pub fn find(cluster: &Cluster, key: &Key, write_failure: Option<Condition>) -> Option<Condition> {
    let mut pods = cluster.runner_pods.by_index(&key.sibling(""));
    pods.retain(|pod| !pod.has_ended());
    if pods.iter().any(|pod| pod.is_ready()) {
        return None;
    }
    let is_always_schedulable = cluster.config().deployment.is_always_schedulable;
    let of_pod = |pod: &Pod| {
        unschedulable(pod, is_always_schedulable)
            .or_else(|| pod.status.container_statuses.iter().find_map(of_container))
    };
    let refusal =
        cluster.runner_deployments.get(key).and_then(|deployment| refused_pods(&deployment)).or(write_failure);
    // While a pod is there, the refusal may end with it.
    let refusal =
        refusal.map(|it| if pods.is_empty() { it } else { Condition { status: ConditionStatus::Unknown, ..it } });
    pods.iter().filter(|pod| !pod.is_terminating()).find_map(|pod| of_pod(pod)).or(refusal)
}

fn refused_pods(deployment: &Deployment) -> Option<Condition> {
    let is_current = deployment.status.as_ref()?.observed_generation >= deployment.metadata.generation;
    let cause = replica_failure(deployment).filter(|_| is_current)?.message.as_deref().unwrap_or_default();
    let message = format!("Kubernetes cannot create the pod of the shared runner: {cause}");
    Some(match PASSING_REFUSALS.iter().any(|words| cause.contains(words)) {
        true => Condition::waiting(FAILED_CREATE, message),
        false => Condition::failed(FAILED_CREATE, message),
    })
}

fn unschedulable(pod: &Pod, is_waiting_for_node: bool) -> Option<Condition> {
    // The scheduler goes on to list why evicting other pods would not help.
    let cause = pod.why_unschedulable()?.split(" preemption:").next()?;
    let message = format!(
        "No node can take the shared runner: {cause} Add a node, or lower runner-cpu-request or runner-memory-request \
         in config-deployment."
    );
    let status = if is_waiting_for_node { ConditionStatus::Unknown } else { ConditionStatus::False };
    Some(Condition { status, ..Condition::failed("Unschedulable", message) })
}

fn of_container(container: &ContainerStatus) -> Option<Condition> {
    let ContainerStatus { state, last_state, image, .. } = container;
    let waiting = state.waiting.as_ref()?;
    let (reason, detail) = (waiting.reason.as_deref()?, waiting.message.as_deref().unwrap_or_default());
    let message = match (reason, &last_state.terminated) {
        ("ContainerCreating" | "PodInitializing", _) => return None,
        _ if container.cannot_pull() => {
            format!("The node cannot pull ebb's own image {image:?}, which the shared runner needs: {detail}")
        }
        ("CrashLoopBackOff", Some(exit)) if exit.reason.as_deref() == Some("OOMKilled") => {
            "The shared runner ran out of memory. Raise runner-memory-limit in config-deployment, and any LimitRange or \
             ResourceQuota that holds it lower."
                .into()
        }
        ("CrashLoopBackOff", Some(exit)) => {
            // Its output may be that of any revision.
            format!("The shared runner exited with code {}. See `kubectl logs deployment/ebb-runner`.", exit.exit_code)
        }
        _ => format!("The shared runner cannot start: {detail}"),
    };
    Some(Condition::failed(reason, message))
}
