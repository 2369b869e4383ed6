//! One run of a container, or of a component.

use std::{collections::HashMap, future::pending, sync::Arc, time::Duration};

use ebb_runner::Serving;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{engine::Running, logs::Log};

pub struct Process {
    pub body: Body,
    /// The port on this machine for each of the pod's. Only a pod's first process has any.
    pub ports: HashMap<u16, u16>,
    pub log: Arc<Log>,
}

pub enum Body {
    Container { container: Running, logged: CancellationToken, _logger: AbortOnDropHandle<()> },
    Component { _serving: Serving },
}

#[derive(Default)]
pub struct Exit {
    pub code: i64,
    pub is_out_of_memory: bool,
    /// The end of its log.
    pub last_words: String,
    /// What it wrote to its termination log.
    pub message: Option<String>,
}

impl Process {
    pub async fn exited(&self) -> Exit {
        self.exited_and_logged(Duration::from_secs(1)).await
    }

    /// A component has no end: each of its requests has an instance of its own.
    pub async fn exited_and_logged(&self, log_patience: Duration) -> Exit {
        let Body::Container { container, logged, .. } = &self.body else { return pending().await };
        match container.wait().await {
            Ok((code, is_out_of_memory)) => {
                let _ = tokio::time::timeout(log_patience, logged.cancelled()).await;
                self.log.end();
                Exit { code, is_out_of_memory, last_words: self.log.last_words(), message: None }
            }
            Err(error) => {
                Exit { code: 137, last_words: format!("the container engine lost it: {error}"), ..Exit::default() }
            }
        }
    }

    /// Sends SIGTERM, and waits until it exits or `patience` ends.
    pub async fn terminate(&self, patience: impl Future<Output = ()>) -> Exit {
        if let Body::Container { container, .. } = &self.body {
            container.signal().await;
            tokio::select! {
                exit = self.exited() => return exit,
                () = patience => {}
            }
        }
        Exit { code: 137, last_words: self.log.last_words(), ..Exit::default() }
    }

    pub async fn stop(self, patience: impl Future<Output = ()>) {
        self.terminate(patience).await;
        if let Body::Container { container, .. } = self.body {
            container.remove().await;
        }
        self.log.end();
    }
}
