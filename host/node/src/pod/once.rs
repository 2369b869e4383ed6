//! The life of a Job's pod: each container runs to its end in turn, and none restarts.

use std::{pin::pin, time::Duration};

use k8s_openapi::api::core::v1::Container;
use tokio::time::sleep;

use super::{FIRST_BACKOFF, LAST_RETRY, Worker, launch::Plan, process::Exit, termination};

pub const DEADLINE_EXCEEDED: &str = "DeadlineExceeded";

/// For the engine to pass on the rest of a container's output, which a second run will not make up for.
const LOG_PATIENCE: Duration = Duration::from_secs(10);

/// Why a pod has failed.
#[derive(Clone, Copy)]
pub enum Fault {
    Container,
    PodOverdue,
    JobOverdue,
    /// Its Job's spec has.
    Changed,
    /// Or the node stops.
    Deleted,
}

impl Worker {
    /// When this returns, the containers are gone and the pod's status is final.
    pub async fn run_once(&self, cutoff: impl Future<Output = Fault>) -> Result<(), Fault> {
        let outcome =
            self.steps(pin!(async { self.leaving.run_until_cancelled(cutoff).await.unwrap_or(Fault::Deleted) })).await;
        let cause = matches!(outcome, Err(Fault::PodOverdue | Fault::JobOverdue))
            .then_some((DEADLINE_EXCEEDED, "Pod was active on the node longer than the specified deadline"));
        self.report.finish(outcome.is_ok(), cause).await;
        outcome
    }

    /// Keeps the pod and its logs until it is deleted.
    pub async fn linger(self) {
        self.node.discard(&self.folder).await;
        self.leaving.cancelled().await;
        self.leave().await;
    }

    async fn steps(&self, mut cutoff: impl Future<Output = Fault> + Unpin) -> Result<(), Fault> {
        let _place = unless(&mut cutoff, self.node.room.acquire()).await?;
        let spec = &self.template.spec;
        for container in spec.init_containers.iter().flatten().chain(&spec.containers) {
            let plan = unless(&mut cutoff, self.prepare(container)).await?;
            self.step(&plan, container, &mut cutoff).await?;
        }
        Ok(())
    }

    /// Goes on trying, since an engine, an image or a Secret may come later.
    async fn prepare(&self, container: &Container) -> Plan {
        let mut delay = FIRST_BACKOFF;
        loop {
            match Plan::make(self, &[container]).await {
                Ok(plan) => return plan,
                Err(trouble) => self.report.trouble(trouble).await,
            }
            sleep(delay).await;
            delay = LAST_RETRY.min(delay * 2);
        }
    }

    async fn step(&self, plan: &Plan, container: &Container, cutoff: impl Future<Output = Fault>) -> Result<(), Fault> {
        // A start is never cancelled, since that could leave a container that nobody knows of.
        let process = match plan.start(self, container, None).await {
            Ok(process) => process,
            Err(error) => {
                self.report.unstartable(&container.name, &error).await;
                return Err(Fault::Container);
            }
        };
        self.report.started(&container.name);
        self.report.set_ready(false).await;
        let running = async {
            tokio::select! {
                exit = process.exited_and_logged(LOG_PATIENCE) => exit,
                never = self.keep_files(plan) => match never {},
            }
        };
        let (exit, outcome) = match unless(cutoff, running).await {
            Ok(exit @ Exit { code: 0, .. }) => (exit, Ok(())),
            Ok(exit) => (exit, Err(Fault::Container)),
            Err(fault) => (process.terminate(self.patience()).await, Err(fault)),
        };
        process.stop(async {}).await;
        let exit = Exit { message: termination::read(self, container), ..exit };
        self.report.exited(&container.name, &exit, false).await;
        outcome
    }
}

async fn unless<T>(cutoff: impl Future<Output = Fault>, work: impl Future<Output = T>) -> Result<T, Fault> {
    tokio::select! {
        biased;
        fault = cutoff => Err(fault),
        done = work => Ok(done),
    }
}
