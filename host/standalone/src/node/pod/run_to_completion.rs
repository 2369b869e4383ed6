//! Runs a Job's pod: each container runs to its end before the next starts, and none restarts.

use std::{pin::pin, time::Duration};

use k8s_openapi::api::core::v1::Container;

use crate::node::pod::{
    launch::{Launcher, SETUP_BACKOFF},
    local_pod::LocalPod,
    process::Exit,
    termination_log,
};

pub const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";

/// Bounds the wait for the rest of a container's output. It is long, because a Job's log is often its result.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(10);

/// Why a pod has failed.
#[derive(Clone, Copy)]
pub enum FailureCause {
    Container,
    PodDeadline,
    JobDeadline,
    /// The Job's spec has changed.
    SpecChanged,
    /// The pod has been deleted, or the node stops.
    Deleted,
}

/// Stops early when `abort` ends. When this returns, the containers are gone and the pod's status is final.
pub async fn run_to_completion(pod: &LocalPod, abort: impl Future<Output = FailureCause>) -> Result<(), FailureCause> {
    let abort = pin!(async { pod.terminating.run_until_cancelled(abort).await.unwrap_or(FailureCause::Deleted) });
    let result = run_containers(pod, abort).await;
    let cause = matches!(result, Err(FailureCause::PodDeadline | FailureCause::JobDeadline))
        .then_some((DEADLINE_EXCEEDED, "Pod was active on the node longer than the specified deadline"));
    pod.status.finish(result.is_ok(), cause).await;
    result
}

/// Removes a finished pod's files at once, and keeps its status and its logs until it is deleted.
pub async fn keep_until_deleted(pod: LocalPod) {
    pod.remove_dir().await;
    pod.terminating.cancelled().await;
    pod.finish_deletion().await;
}

async fn run_containers(
    pod: &LocalPod,
    mut abort: impl Future<Output = FailureCause> + Unpin,
) -> Result<(), FailureCause> {
    let _slot = unless_aborted(&mut abort, pod.node.container_pod_slots.acquire()).await?;
    let spec = &pod.template.spec;
    for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
        let launcher = unless_aborted(&mut abort, prepare(pod, container)).await?;
        run_container(pod, &launcher, container, &mut abort).await?;
    }
    Ok(())
}

/// Keeps trying, because an engine, an image or a Secret may come later.
async fn prepare(pod: &LocalPod, container: &Container) -> Launcher {
    let mut backoff = SETUP_BACKOFF;
    loop {
        match Launcher::prepare(pod, &[container]).await {
            Ok(launcher) => return launcher,
            Err(error) => pod.status.waiting(error).await,
        }
        backoff.wait().await;
    }
}

async fn run_container(
    pod: &LocalPod,
    launcher: &Launcher,
    container: &Container,
    abort: impl Future<Output = FailureCause>,
) -> Result<(), FailureCause> {
    let process = match launcher.start(pod, container, None).await {
        Ok(process) => process,
        Err(error) => {
            pod.status.failed_to_start(&container.name, &error).await;
            return Err(FailureCause::Container);
        }
    };
    pod.status.started(&container.name);
    pod.status.set_ready(false).await;
    let running = async {
        tokio::select! {
            exit = process.exited_with_output(OUTPUT_TIMEOUT) => exit,
            never = launcher.refresh_files(pod) => match never {},
        }
    };
    let (exit, result) = match unless_aborted(abort, running).await {
        Ok(exit @ Exit { code: 0, .. }) => (exit, Ok(())),
        Ok(exit) => (exit, Err(FailureCause::Container)),
        Err(cause) => (process.terminate(pod.grace_period()).await, Err(cause)),
    };
    process.stop(async {}).await;
    let exit = Exit { message: termination_log::read(pod, container), ..exit };
    pod.status.exited(&container.name, &exit, false).await;
    result
}

async fn unless_aborted<T>(
    abort: impl Future<Output = FailureCause>,
    work: impl Future<Output = T>,
) -> Result<T, FailureCause> {
    tokio::select! {
        biased;
        cause = abort => Err(cause),
        done = work => Ok(done),
    }
}
