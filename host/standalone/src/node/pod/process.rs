//! One run of a container, or of a component.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use ebb_runner::Server;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{logs::Log, node::engine::EngineContainer};

/// Bounds the wait for the rest of a container's output, after the container has exited.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Process {
    pub kind: ProcessKind,
    /// The port on this machine for each port of the pod. Only the pod's first process has any.
    pub ports: HashMap<u16, u16>,
    pub log: Arc<Log>,
}

pub enum ProcessKind {
    Container { container: EngineContainer, output_ended: CancellationToken, _output_task: AbortOnDropHandle<()> },
    Component { _server: Server },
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
    pub async fn exited(&self) -> Exit {
        self.exited_with_output(OUTPUT_TIMEOUT).await
    }

    /// Never returns for a component, which has no process: each request gets a new instance.
    pub async fn exited_with_output(&self, output_timeout: Duration) -> Exit {
        let ProcessKind::Container { container, output_ended, .. } = &self.kind else { return pending().await };
        match container.wait().await {
            Ok((code, is_out_of_memory)) => {
                let _ = tokio::time::timeout(output_timeout, output_ended.cancelled()).await;
                self.log.end();
                Exit { code, is_out_of_memory, log_tail: self.log.tail(), message: None }
            }
            Err(error) => {
                Exit { code: 137, log_tail: format!("the container engine lost it: {error}"), ..Exit::default() }
            }
        }
    }

    /// Sends SIGTERM, and waits until the container exits or `grace_period` ends.
    pub async fn terminate(&self, grace_period: impl Future<Output = ()>) -> Exit {
        if let ProcessKind::Container { container, .. } = &self.kind {
            container.send_sigterm().await;
            tokio::select! {
                exit = self.exited() => return exit,
                () = grace_period => {}
            }
        }
        Exit { code: 137, log_tail: self.log.tail(), ..Exit::default() }
    }

    pub async fn stop(self, grace_period: impl Future<Output = ()>) {
        self.terminate(grace_period).await;
        if let ProcessKind::Container { container, .. } = self.kind {
            container.remove().await;
        }
        self.log.end();
    }
}
