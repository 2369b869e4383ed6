//! Runs a Deployment's pod. Its containers share the first one's network, so they start, stop and restart together.

use std::time::Duration;

use ebb_net::Backoff;
use futures::{
    FutureExt,
    future::{join_all, select_all},
};
use k8s_openapi::api::core::v1::Container;
use tokio::time::{Instant, sleep, timeout};

use crate::node::pod::{
    drain,
    launch::{Launcher, SETUP_BACKOFF},
    local_pod::{LocalPod, SHORT_GRACE_PERIOD},
    mounts, probes,
    process::Process,
    status::SetupError,
};

const CRASH_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// A pod that has run for this long restarts after the shortest delay again.
const CRASH_BACKOFF_RESET: Duration = Duration::from_secs(600);

/// Runs until the pod is deleted, or the node stops.
pub async fn run_with_restarts(pod: LocalPod) {
    let node = pod.node.clone();
    let _slot = match pod.template.component {
        Some(_) => None,
        None => pod.terminating.run_until_cancelled(node.container_pod_slots.acquire()).await,
    };
    let (mut crash_backoff, mut setup_backoff) = (CRASH_BACKOFF, SETUP_BACKOFF);
    while !pod.terminating.is_cancelled() {
        let (started, mut running) = (Instant::now(), Vec::new());
        let result = run_containers(&pod, &mut running).await;
        if !pod.terminating.is_cancelled() {
            pod.status.set_ready(false).await;
        }
        join_all(running.into_iter().map(|process| process.stop(pod.grace_period()))).await;
        let delay = match result {
            Ok(()) => {
                setup_backoff.reset();
                if started.elapsed() > CRASH_BACKOFF_RESET {
                    crash_backoff.reset();
                }
                crash_backoff.next_delay()
            }
            Err(error) => {
                pod.status.waiting(error).await;
                setup_backoff.next_delay()
            }
        };
        pod.terminating.run_until_cancelled(sleep(delay)).await;
    }
    pod.remove_dir().await;
    pod.finish_deletion().await;
}

/// Returns when a container has ended or the pod is drained. The caller must stop what is left in `running`.
async fn run_containers(pod: &LocalPod, running: &mut Vec<Process>) -> Result<(), SetupError> {
    let (init, containers) = (pod.template.spec.init_containers.iter().flatten(), pod.template.containers());
    let all: Vec<_> = containers.iter().copied().chain(init.clone()).collect();
    let Some(launcher) = pod.terminating.run_until_cancelled(Launcher::prepare(pod, &all)).await.transpose()? else {
        return Ok(());
    };
    for container in init {
        let process = running.push_mut(start(pod, &launcher, container, None).await?);
        let Some(exit) = pod.terminating.run_until_cancelled(process.exited()).await else { return Ok(()) };
        pod.status.exited(&container.name, &exit, exit.code != 0).await;
        if exit.code != 0 {
            return Ok(());
        }
        join_all(running.drain(..).map(|process| process.stop(async {}))).await;
    }
    let containers = mounts::start_order(pod, &containers);
    for container in &containers {
        let process = start(pod, &launcher, container, running.first()).await?;
        running.push(process);
    }

    let exits = select_all(running.iter().map(|process| process.exited().boxed()));
    let (exit, index) = tokio::select! {
        (exit, index, _) = exits => (exit, index),
        index = probes::run(pod, &containers, running) => {
            pod.status.set_ready(false).await;
            (running[index].terminate(sleep(SHORT_GRACE_PERIOD)).await, index)
        }
        () = terminated_and_drained(pod) => return Ok(()),
        never = launcher.refresh_files(pod) => match never {},
    };
    pod.status.exited(&containers[index].name, &exit, true).await;
    Ok(())
}

async fn start(
    pod: &LocalPod,
    launcher: &Launcher,
    container: &Container,
    first: Option<&Process>,
) -> Result<Process, SetupError> {
    let process =
        launcher.start(pod, container, first).await.map_err(SetupError::of(container, "RunContainerError"))?;
    pod.status.started(&container.name);
    Ok(process)
}

async fn terminated_and_drained(pod: &LocalPod) {
    pod.terminating.cancelled().await;
    if pod.status.was_ready() {
        // When the node stops, the proxy has already drained.
        pod.node.stopping.run_until_cancelled(timeout(pod.template.grace_period(), drain::wait(pod))).await;
    }
}
