//! The running containers of a Deployment's pod, as one app that is watched, put to sleep and woken.

use anyhow::{Context, ensure};
use futures::{
    FutureExt,
    future::{OptionFuture, join_all, select_all},
};
use k8s_openapi::api::core::v1::Container;
use tokio::{
    sync::watch,
    time::{Instant, timeout},
};

use crate::node::pod::{
    cycle::{App, End},
    drain, host_ports,
    local_pod::LocalPod,
    mounts,
    probes::{self, Start},
    process::Process,
    workers,
};

pub struct Containers<'a> {
    pod: &'a LocalPod,
    /// In the order in which they start. The first has the pod's network.
    specs: &'a [&'a Container],
    /// One for each of `specs`.
    running: &'a mut [Process],
    started: Instant,
    /// At most this many workers served the app's port when it was paused.
    workers: usize,
}

impl App for Containers<'_> {
    fn stops(&self) -> bool {
        self.pod.template.stops_in_standby()
    }

    async fn watch_awake(&self, start: Start, ready: &watch::Sender<bool>) -> End {
        tokio::select! {
            end = self.first_exit() => end,
            index = probes::run(self.pod, self.specs, self.running, start, self.started, ready) => End::Unhealthy(index),
            () = self.terminated_and_drained() => End::Drained,
        }
    }

    async fn until_live(&self) {
        probes::until_live(self.pod, self.specs, self.running).await;
    }

    async fn sleep(&mut self) -> anyhow::Result<()> {
        let pod = self.pod;
        let results = match self.stops() {
            true => join_all(self.running.iter_mut().map(|process| process.end(pod.full_grace_period()))).await,
            false => {
                self.workers = self.serving().count_children().await;
                join_all(self.running.iter().map(Process::pause)).await
            }
        };
        self.first_error(results)
    }

    /// The other containers need the first to be running, and a `subPath` is mounted only under a lease.
    async fn prepare_wake(&self) {
        if self.stops() && self.specs[0].volume_mounts.iter().flatten().all(|mount| mount.sub_path.is_none()) {
            self.running[0].prepare_start().await;
        }
    }

    async fn watch_asleep(&self) -> End {
        match self.stops() {
            true => match host_ports::reserve(Vec::from_iter(self.running[0].ports.values().copied())).await {},
            false => self.first_exit().await,
        }
    }

    async fn wake(&mut self) -> anyhow::Result<()> {
        if !self.stops() {
            let port = self.pod.template.helper.as_ref().and_then(|helper| self.running[0].ports.get(&helper.app_port));
            let _connections =
                OptionFuture::from(port.map(|port| workers::connect_for_each(self.workers, *port))).await;
            let results = join_all(self.running.iter_mut().map(Process::unpause)).await;
            return self.first_error(results);
        }
        for (spec, process) in self.specs.iter().zip(&mut *self.running) {
            start_again(self.pod, spec, process).await.with_context(|| format!("container {}", spec.name))?;
        }
        self.started = Instant::now();
        Ok(())
    }

    fn warn(&self, message: &str) {
        tracing::warn!("pod {}: {message}", self.pod.key);
        self.running.iter().for_each(|process| process.log.write(format!("ebb: {message}\n").as_bytes()));
    }
}

impl<'a> Containers<'a> {
    pub fn new(pod: &'a LocalPod, specs: &'a [&'a Container], running: &'a mut [Process]) -> Self {
        Self { pod, specs, running, started: Instant::now(), workers: 0 }
    }

    fn serving(&self) -> &Process {
        let serving = &self.pod.template.containers()[0].name;
        &self.running[self.specs.iter().position(|spec| spec.name == *serving).unwrap_or(0)]
    }

    async fn first_exit(&self) -> End {
        let (exit, index, _) = select_all(self.running.iter().map(|process| process.exited().boxed())).await;
        End::Exited(index, exit)
    }

    async fn terminated_and_drained(&self) {
        let pod = self.pod;
        pod.terminating.cancelled().await;
        if pod.status.was_ready() {
            // When the node stops, the proxy has already drained.
            pod.node.stopping.run_until_cancelled(timeout(pod.template.grace_period(), drain::wait(pod))).await;
        }
    }

    fn first_error(&self, results: Vec<anyhow::Result<()>>) -> anyhow::Result<()> {
        let mut results = self.specs.iter().zip(results);
        results.try_for_each(|(spec, result)| result.with_context(|| format!("container {}", spec.name)))
    }
}

async fn start_again(pod: &LocalPod, spec: &Container, process: &mut Process) -> anyhow::Result<()> {
    let (mounts, lease) = mounts::for_container(pod, spec).await?;
    // The engine mounts the paths that the container was created with, and only the new ones have been checked.
    ensure!(mounts.iter().map(|mount| &mount.source).eq(&process.mount_sources), "a subPath leads somewhere else now");
    process.start_again(lease).await
}
