//! Says why a revision has no ready pod, and what to do about it.

use std::sync::Arc;

use ebb_api::{
    autoscaling::{ACTIVE, PodAutoscaler, SCALE_TARGET_INITIALIZED, TIMED_OUT},
    pod::{ContainerStatus, HELPER_CONTAINER, Pod, replica_failure},
    serving::{CONTAINER_HEALTHY, RESOURCES_AVAILABLE, Revision},
    status::{Reported, Verdict},
};
use k8s_openapi::api::apps::v1::Deployment;

use super::CONTAINER_MISSING;
use crate::write::{NOT_OWNED, REFUSED};

/// The reasons for waiting that every pod goes through.
const PASSING: [&str; 3] = ["ContainerCreating", "PodInitializing", "CrashLoopBackOff"];

pub const UNSCHEDULABLE: &str = "Unschedulable";

pub struct Health {
    pub container: Verdict,
    pub resources: Verdict,
}

impl Health {
    pub fn both(verdict: Verdict) -> Self {
        Self { container: verdict.clone(), resources: verdict }
    }

    pub fn short_of(resources: Verdict) -> Self {
        Self { container: Verdict::waiting(&resources.reason, &resources.message), resources }
    }

    fn broken(container: Verdict) -> Self {
        Self { container, resources: Verdict::good() }
    }
}

pub fn health(
    revision: &Revision,
    autoscaler: &PodAutoscaler,
    deployment: Option<&Deployment>,
    pods: &[Arc<Pod>],
) -> Health {
    let is_initialized = autoscaler.verdict(SCALE_TARGET_INITIALIZED).is_true();
    let has_pod = autoscaler.status().and_then(|status| status.actual_scale) > Some(0);
    if is_initialized && has_pod {
        return Health::both(Verdict::good());
    }
    let failure = pods.iter().find_map(|pod| pod_failure(pod, revision)).or_else(|| deployment.and_then(refused_pods));
    // Between two crashes a pod looks as if it were starting, and once it is removed it shows nothing.
    if let Some(failure) = failure.or_else(|| earlier_failure(revision).filter(|_| !has_pod)) {
        return failure;
    }
    let port = revision.spec.port();
    if autoscaler.verdict(ACTIVE).reason == TIMED_OUT {
        let message = format!(
            "No pod became ready within the progress deadline. Check that the app listens on port {port} ($PORT) and \
             passes its readiness probe; a pod's container {HELPER_CONTAINER} logs what the probe finds."
        );
        return Health::short_of(Verdict::failed("ProgressDeadlineExceeded", message));
    }
    Health::both(match is_initialized {
        true => Verdict::good(),
        false => {
            Verdict::waiting("Deploying", format!("Waiting for the app to listen on 0.0.0.0:{port} and be ready."))
        }
    })
}

fn earlier_failure(revision: &Revision) -> Option<Health> {
    let [container, resources] = [CONTAINER_HEALTHY, RESOURCES_AVAILABLE].map(|name| revision.verdict(name));
    let is_lasting =
        |verdict: &Verdict| verdict.is_false() && ![CONTAINER_MISSING, NOT_OWNED, REFUSED].contains(&&*verdict.reason);
    (is_lasting(&container) || is_lasting(&resources)).then_some(Health { container, resources })
}

fn refused_pods(deployment: &Deployment) -> Option<Health> {
    let failure = replica_failure(deployment)?;
    let message = format!("Kubernetes cannot create a pod: {}", failure.message.as_deref().unwrap_or_default());
    Some(Health::short_of(Verdict::failed(failure.reason.as_deref().unwrap_or("FailedCreate"), message)))
}

fn pod_failure(pod: &Pod, revision: &Revision) -> Option<Health> {
    if let Some(cause) = pod.why_unschedulable() {
        // The scheduler goes on to list why evicting other pods would not help.
        let cause = cause.split(" preemption:").next().unwrap_or(cause);
        let cause = cause.trim_end_matches(" no new claims to deallocate,");
        let field = if cause.contains("Insufficient") { "Lower resources.requests" } else { "Change where it may run" };
        let message = format!("No node can take the pod: {cause} {field}, or add a node that fits.");
        return Some(Health::short_of(Verdict::failed(UNSCHEDULABLE, message)));
    }
    let init =
        pod.status.init_container_statuses.iter().filter_map(|container| container_failure(container, true, revision));
    let main =
        pod.status.container_statuses.iter().filter_map(|container| container_failure(container, false, revision));
    init.chain(main).next().map(Health::broken)
}

fn container_failure(container: &ContainerStatus, may_end: bool, revision: &Revision) -> Option<Verdict> {
    let ContainerStatus { name, state, last_state, image, .. } = container;
    let waiting = state.waiting.as_ref();
    if let Some((reason, waiting)) = waiting
        .and_then(|waiting| waiting.reason.as_deref().zip(Some(waiting)))
        .filter(|(reason, _)| !PASSING.contains(reason))
    {
        let detail = waiting.message.as_deref().unwrap_or_default();
        let message = match container.cannot_pull() {
            false => format!("Container {name:?} cannot start: {detail}"),
            true if name == HELPER_CONTAINER => {
                format!("The node cannot pull ebb's own image {image:?}, which every pod needs: {detail}")
            }
            true => format!("The node cannot pull {image:?}. Check the name and imagePullSecrets. {detail}"),
        };
        return Some(Verdict::failed(reason, message));
    }

    let exit = state.terminated.as_ref().or(waiting.and(last_state.terminated.as_ref()))?;
    let (code, words) = (exit.exit_code, exit.message.as_deref().unwrap_or_default().trim());
    let message = match code {
        0 if may_end => return None,
        _ if exit.reason.as_deref() == Some("OOMKilled") => {
            format!("Container {name:?} ran out of memory. Raise resources.limits.memory.")
        }
        0 => format!(
            "Container {name:?} ended. It must keep running, and the app must listen on port {} ($PORT).",
            revision.spec.port()
        ),
        _ if words.is_empty() => format!("Container {name:?} exited with code {code}, and wrote nothing."),
        _ => format!("Container {name:?} exited with code {code}: {words}"),
    };
    // These are the codes of a process that the kubelet has stopped.
    let mut probed = revision.spec.pod.containers.iter().filter(|container| container.name == *name);
    let is_probed = probed.any(|container| container.liveness_probe.is_some() || container.startup_probe.is_some());
    let hint = match code {
        0 | 137 | 143 if is_probed => " It is also stopped when its liveness or startup probe fails.",
        _ => "",
    };
    Some(Verdict::failed(format!("ExitCode{code}"), message + hint))
}
