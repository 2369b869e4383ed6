//! Runs a Deployment's pod. Its containers share the first one's network, so they start, stop and restart together.

use std::{convert::Infallible, time::Duration};

use ebb_net::Backoff;
use ebb_pod::standby::Standby;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Container;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::node::pod::{
    containers::Containers,
    cycle::{Cycle, End},
    launch::{Launcher, SETUP_BACKOFF},
    local_pod::{LocalPod, SHORT_GRACE_PERIOD},
    mounts,
    process::Process,
    standby::PodStandby,
    status::SetupError,
};

const CRASH_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
/// A pod that has run for this long restarts after the shortest delay again.
const CRASH_BACKOFF_RESET: Duration = Duration::from_secs(600);

/// When a pod's containers start anew, unless the pod is being deleted.
enum Restart {
    AfterBackoff,
    AtOnce,
}

/// Runs until the pod is deleted, or the node stops.
pub async fn run_with_restarts(pod: LocalPod) {
    let node = pod.node.clone();
    let _slot = match pod.template.component {
        Some(_) => None,
        None => pod.terminating.run_until_cancelled(node.container_pod_slots.acquire()).await,
    };
    let (mut crash_backoff, mut setup_backoff) = (CRASH_BACKOFF, SETUP_BACKOFF);
    let mut standby = PodStandby::default();
    while !pod.terminating.is_cancelled() {
        let (started, mut running) = (Instant::now(), Vec::new());
        let result = match standby.ensure_inputs(&pod).await {
            Ok(()) => run_containers(&pod, &standby.state, &mut running).await,
            Err(error) => Err(SetupError::of(pod.template.containers()[0], "RunContainerError")(error)),
        };
        if !pod.terminating.is_cancelled() {
            pod.status.set_ready(false).await;
        }
        join_all(running.iter().map(|process| process.terminate(pod.grace_period()))).await;
        // Podman does not remove a container while another container uses its network.
        while let Some(process) = running.pop() {
            process.remove().await;
        }
        let delay = match result {
            Ok(Restart::AtOnce) => Duration::ZERO,
            Ok(Restart::AfterBackoff) => {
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
async fn run_containers(pod: &LocalPod, standby: &Standby, running: &mut Vec<Process>) -> Result<Restart, SetupError> {
    let (init, containers) = (pod.template.spec.init_containers.iter().flatten(), pod.template.containers());
    let all: Vec<_> = containers.iter().copied().chain(init.clone()).collect();
    let Some(launcher) = pod.terminating.run_until_cancelled(Launcher::prepare(pod, &all)).await.transpose()? else {
        return Ok(Restart::AtOnce);
    };
    for container in init {
        let process = running.push_mut(start(pod, &launcher, container, None).await?);
        let Some(exit) = pod.terminating.run_until_cancelled(process.exited()).await else {
            return Ok(Restart::AtOnce);
        };
        pod.status.exited(&container.name, &exit, exit.code != 0).await;
        if exit.code != 0 {
            return Ok(Restart::AfterBackoff);
        }
        join_all(running.drain(..).map(|process| process.stop(async {}))).await;
    }
    let containers = mounts::start_order(pod, &containers);
    for container in &containers {
        let process = start(pod, &launcher, container, running.first()).await?;
        running.push(process);
    }

    let gauges = containers.iter().zip(&*running).map(|(container, process)| (container.name.clone(), process.gauge()));
    let _measurable = pod.node.meter.register(pod.uid(), gauges.collect());
    let reported = watch::Sender::new(false);
    let cycle = Cycle { standby, terminating: &pod.terminating, reported: &reported };
    let mut app = Containers::new(pod, &containers, running);
    let end = tokio::select! {
        end = cycle.run(&mut app) => end,
        never = write_readiness(pod, reported.subscribe()) => match never {},
        never = launcher.refresh_files(pod) => match never {},
    };
    let (index, exit) = match end {
        End::Exited(index, exit) => (index, exit),
        End::Unhealthy(index) => {
            pod.status.set_ready(false).await;
            (index, running[index].terminate(sleep(SHORT_GRACE_PERIOD)).await)
        }
        End::Lost | End::Drained => return Ok(Restart::AtOnce),
    };
    pod.status.exited(&containers[index].name, &exit, true).await;
    Ok(Restart::AfterBackoff)
}

async fn write_readiness(pod: &LocalPod, mut reported: watch::Receiver<bool>) -> Infallible {
    // A component is ready at once, so it is spared this write.
    if pod.template.component.is_none() {
        pod.status.set_ready(false).await;
    }
    let mut is_ready = false;
    loop {
        drop(reported.wait_for(|reported| *reported != is_ready).await);
        is_ready = !is_ready;
        pod.status.set_ready(is_ready).await;
    }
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
