//! The life of one pod. Its containers share the first one's network, so they start, stop and restart together.

mod drain;
mod environment;
mod health;
mod launch;
mod once;
mod process;
mod report;
mod template;
mod termination;
mod volumes;

use std::{convert::Infallible, path::PathBuf, sync::Arc, time::Duration};

use ebb_kube::Key;
use futures::{
    FutureExt,
    future::{join_all, select_all},
};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::{
    Api,
    api::{DeleteParams, ObjectMeta},
};
use launch::Plan;
pub use once::{DEADLINE_EXCEEDED, Fault};
use process::Process;
pub use report::now;
use report::{Report, Trouble};
pub use template::Template;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use crate::Node;

const FIRST_BACKOFF: Duration = Duration::from_secs(1);
const LAST_BACKOFF: Duration = Duration::from_secs(300);
/// For a pod that could not start, where the cause is outside it and trying costs little.
const LAST_RETRY: Duration = Duration::from_secs(10);
/// After running this long, a pod that fails starts again from the first backoff.
const STABLE: Duration = Duration::from_secs(600);
/// How long a container gets between SIGTERM and SIGKILL, unless its pod is being deleted.
const SHORT_GRACE: Duration = Duration::from_secs(5);

pub struct Worker {
    node: Arc<Node>,
    template: Arc<Template>,
    metadata: ObjectMeta,
    key: Key,
    folder: PathBuf,
    /// Cancelled when the pod is deleted, or the node stops.
    leaving: CancellationToken,
    report: Report,
}

impl Worker {
    pub fn new(node: Arc<Node>, template: Arc<Template>, metadata: ObjectMeta, leaving: CancellationToken) -> Self {
        let key = Key::new(metadata.namespace.clone().unwrap_or_default(), metadata.name.clone().unwrap_or_default());
        let folder = crate::scratch::folder(&node.options.data_dir).join(metadata.uid.as_deref().unwrap_or_default());
        Self { report: Report::new(&node.client, &key, &template.spec), node, template, metadata, key, folder, leaving }
    }

    pub async fn run(self) {
        let _place = match self.template.component {
            Some(_) => None,
            None => self.leaving.run_until_cancelled(self.node.room.acquire()).await,
        };
        let mut delay = FIRST_BACKOFF;
        while !self.leaving.is_cancelled() {
            let (began, mut running) = (Instant::now(), Vec::new());
            let outcome = self.attempt(&mut running).await;
            if !self.leaving.is_cancelled() {
                self.report.set_ready(false).await;
            }
            join_all(running.into_iter().map(|process| process.stop(self.patience()))).await;
            delay = match outcome {
                Ok(()) if began.elapsed() > STABLE => FIRST_BACKOFF,
                Ok(()) => delay,
                Err(trouble) => {
                    self.report.trouble(trouble).await;
                    delay.min(LAST_RETRY)
                }
            };
            self.leaving.run_until_cancelled(sleep(delay)).await;
            delay = LAST_BACKOFF.min(delay * 2);
        }
        self.node.discard(&self.folder).await;
        self.leave().await;
    }

    async fn leave(&self) {
        self.node.logs.forget(&self.key);
        if !self.node.stopping.is_cancelled() {
            let api = Api::<Pod>::namespaced(self.node.client.clone(), &self.key.namespace);
            // It is gone already if it was deleted with no grace period.
            let _ = api.delete(&self.key.name, &DeleteParams::default().grace_period(0)).await;
        }
    }

    /// Returns when a container has ended or the pod is drained. Whatever still runs is in `running`.
    async fn attempt(&self, running: &mut Vec<Process>) -> Result<(), Trouble> {
        let (init, containers) = (self.template.spec.init_containers.iter().flatten(), self.template.containers());
        let all: Vec<_> = containers.iter().copied().chain(init.clone()).collect();
        // A start is never cancelled, since that could leave a container that nobody knows of.
        let Some(plan) = self.leaving.run_until_cancelled(Plan::make(self, &all)).await.transpose()? else {
            return Ok(());
        };
        for container in init {
            let process = running.push_mut(self.start(&plan, container, None).await?);
            let Some(exit) = self.leaving.run_until_cancelled(process.exited()).await else { return Ok(()) };
            self.report.exited(&container.name, &exit, exit.code != 0).await;
            if exit.code != 0 {
                return Ok(());
            }
            join_all(running.drain(..).map(|process| process.stop(async {}))).await;
        }
        for container in &containers {
            let process = self.start(&plan, container, running.first()).await?;
            running.push(process);
        }

        let exits = select_all(running.iter().map(|process| process.exited().boxed()));
        let (exit, index) = tokio::select! {
            (exit, index, _) = exits => (exit, index),
            index = health::follow(self, &containers, running) => {
                self.report.set_ready(false).await;
                (running[index].terminate(sleep(SHORT_GRACE)).await, index)
            }
            () = self.drained() => return Ok(()),
            never = self.keep_files(&plan) => match never {},
        };
        self.report.exited(&containers[index].name, &exit, true).await;
        Ok(())
    }

    async fn start(&self, plan: &Plan, container: &Container, first: Option<&Process>) -> Result<Process, Trouble> {
        let process = plan.start(self, container, first).await;
        let process = process.map_err(Trouble::of(container, "RunContainerError"))?;
        self.report.started(&container.name);
        Ok(process)
    }

    async fn drained(&self) {
        self.leaving.cancelled().await;
        // When the node stops, the proxy has already drained.
        let drain = tokio::time::timeout(self.template.grace(), drain::wait(self));
        if self.report.was_ready() {
            self.node.stopping.run_until_cancelled(drain).await;
        }
    }

    async fn keep_files(&self, plan: &Plan) -> Infallible {
        tokio::select! {
            never = volumes::refresh(self) => never,
            never = plan.keep_hosts(self) => never,
        }
    }

    /// Ends when a container that has had its SIGTERM is to be killed.
    async fn patience(&self) {
        if self.leaving.is_cancelled() {
            let grace = sleep(self.template.grace().saturating_sub(SHORT_GRACE));
            self.node.stopping.run_until_cancelled(grace).await;
        }
        sleep(SHORT_GRACE.min(self.template.grace())).await;
    }
}
