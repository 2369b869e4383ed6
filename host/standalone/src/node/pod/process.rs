//! One run of a container, or of a component. Standby does not end a run.

use std::{collections::HashMap, future::pending, path::PathBuf, sync::Arc, time::Duration};

use ebb_runner::Server;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    logs::Log,
    node::{
        engine::{EngineContainer, MountLease, OutputStream},
        usage::Gauge,
    },
};

/// Bounds the wait for the rest of a container's output, after the container has exited.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Process {
    pub kind: ProcessKind,
    /// The port on this machine for each port of the pod. Only the pod's first process has any.
    pub ports: HashMap<u16, u16>,
    /// The paths on this machine that the container's volumes are mounted from.
    pub mount_sources: Vec<PathBuf>,
    pub log: Arc<Log>,
}

pub enum ProcessKind {
    Container { container: EngineContainer, output: Output },
    Component { server: Server },
}

/// Copies what a container prints to its log.
pub struct Output {
    ended: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Output {
    pub fn new(container: &EngineContainer, stream: OutputStream, log: Arc<Log>) -> Self {
        let (forward, ended) =
            (container.forward_output(stream, move |bytes| log.write(bytes)), CancellationToken::new());
        let on_end = ended.clone();
        let task = tokio::spawn(async move {
            forward.await;
            on_end.cancel();
        });
        Self { ended, _task: AbortOnDropHandle::new(task) }
    }
}

#[derive(Default)]
pub struct Exit {
    pub code: i64,
    pub is_out_of_memory: bool,
    pub log_tail: String,
    /// What the container wrote to its termination log.
    pub message: Option<String>,
}

impl Process {
    pub fn gauge(&self) -> Gauge {
        match &self.kind {
            ProcessKind::Container { container, .. } => Gauge::Container(container.stats()),
            ProcessKind::Component { server } => Gauge::Component(server.workload()),
        }
    }

    pub async fn exited(&self) -> Exit {
        self.exited_with_output(OUTPUT_TIMEOUT).await
    }

    /// Never returns for a component, which has no process: each request gets a new instance.
    pub async fn exited_with_output(&self, output_timeout: Duration) -> Exit {
        let ProcessKind::Container { container, output } = &self.kind else { return pending().await };
        match container.wait(output.ended.cancelled()).await {
            Ok((code, is_out_of_memory)) => {
                let _ = tokio::time::timeout(output_timeout, output.ended.cancelled()).await;
                self.log.end();
                Exit { code, is_out_of_memory, log_tail: self.log.tail(), message: None }
            }
            Err(error) => {
                Exit { code: 137, log_tail: format!("the container engine lost it: {error}"), ..Exit::default() }
            }
        }
    }

    /// Sends the stop signal, and waits until the container exits or `grace_period` ends.
    pub async fn terminate(&self, grace_period: impl Future<Output = ()>) -> Exit {
        if let ProcessKind::Container { container, .. } = &self.kind {
            container.send_stop_signal().await;
            tokio::select! {
                exit = self.exited() => return exit,
                () = grace_period => {}
            }
        }
        Exit { code: 137, log_tail: self.log.tail(), ..Exit::default() }
    }

    pub async fn stop(self, grace_period: impl Future<Output = ()>) {
        self.terminate(grace_period).await;
        self.remove().await;
    }

    pub async fn remove(self) {
        if let ProcessKind::Container { container, .. } = self.kind {
            container.remove().await;
        }
        self.log.end();
    }

    /// How many processes the container has besides its first.
    pub async fn count_children(&self) -> usize {
        let ProcessKind::Container { container, .. } = &self.kind else { return 0 };
        container.count_processes().await.unwrap_or_default().saturating_sub(1)
    }

    pub async fn pause(&self) -> anyhow::Result<()> {
        let ProcessKind::Container { container, .. } = &self.kind else { return Ok(()) };
        container.pause().await
    }

    pub async fn unpause(&mut self) -> anyhow::Result<()> {
        let ProcessKind::Container { container, output } = &mut self.kind else { return Ok(()) };
        container.unpause().await?;
        // If the engine's API has restarted, the output has ended: Podman does not follow a paused container's log.
        if output.ended.is_cancelled() {
            *output = Output::new(container, container.attach().await?, self.log.clone());
        }
        Ok(())
    }

    /// Ends the container so that it can start again. Its log stays open.
    pub async fn end(&mut self, grace_period: impl Future<Output = ()>) -> anyhow::Result<()> {
        let ProcessKind::Container { container, output } = &mut self.kind else { return Ok(()) };
        container.send_stop_signal().await;
        tokio::select! {
            exit = container.wait(output.ended.cancelled()) => drop(exit?),
            () = grace_period => container.kill().await?,
        }
        container.release_mounts();
        let _ = tokio::time::timeout(OUTPUT_TIMEOUT, output.ended.cancelled()).await;
        Ok(())
    }

    pub async fn prepare_start(&self) {
        if let ProcessKind::Container { container, .. } = &self.kind {
            container.prepare_start().await;
        }
    }

    pub async fn start_again(&mut self, lease: MountLease) -> anyhow::Result<()> {
        let ProcessKind::Container { container, output } = &mut self.kind else { return Ok(()) };
        let stream = container.start_again(lease).await?;
        *output = Output::new(container, stream, self.log.clone());
        Ok(())
    }
}
