//! Loops that run as tasks of their own, so that none can stall another.

use std::{collections::HashMap, panic::AssertUnwindSafe};

use anyhow::anyhow;
use futures::FutureExt;
use tokio::task::{Id, JoinSet};

/// Each loop must run until the set is dropped. One that returns or panics is an error of the whole set.
#[derive(Default)]
pub struct Tasks {
    running: JoinSet<()>,
    names: HashMap<Id, String>,
}

impl Tasks {
    /// `name` starts a sentence such as "the scaling loop has stopped".
    pub fn spawn(&mut self, name: impl Into<String>, task: impl Future<Output = ()> + Send + 'static) {
        self.names.insert(self.running.spawn(task).id(), name.into());
    }

    /// Waits for `work`, unless a loop ends first.
    pub async fn supervise<T>(&mut self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        tokio::select! {
            result = work => Ok(result),
            Some(ended) = self.running.join_next_with_id() => Err(match ended {
                Ok((id, ())) => anyhow!("{} has stopped", self.names[&id]),
                Err(error) => anyhow!("{} has stopped: {error}", self.names[&error.id()]),
            }),
        }
    }

    /// Like [`Self::supervise`], and returns only once every loop has been stopped.
    pub async fn run_until<T>(mut self, work: impl Future<Output = T>) -> anyhow::Result<T> {
        let result = self.supervise(work).await;
        self.running.shutdown().await;
        result
    }
}

/// For a loop that starts and ends with its owner, and so cannot be one of [`Tasks`].
pub async fn exit_on_panic<T>(name: &str, task: impl Future<Output = T>) -> T {
    AssertUnwindSafe(task).catch_unwind().await.unwrap_or_else(|_| {
        // The panic hook has printed the cause.
        tracing::error!("{name} has stopped, because of the panic above");
        std::process::exit(1)
    })
}

#[cfg(test)]
mod tests {
    use std::{future::pending, sync::Arc};

    use super::*;

    #[tokio::test]
    async fn loop_that_panics_or_returns_is_named_with_its_cause() {
        let mut tasks = Tasks::default();
        tasks.spawn("the healthy loop", pending());
        tasks.spawn("the scaling loop", async { panic!("no count") });
        let error = tasks.supervise(pending::<()>()).await.unwrap_err().to_string();
        assert!(error.starts_with("the scaling loop has stopped") && error.contains("no count"), "{error}");

        tasks.spawn("the webhook", async {});
        assert_eq!(tasks.supervise(pending::<()>()).await.unwrap_err().to_string(), "the webhook has stopped");
    }

    #[tokio::test]
    async fn no_loop_outlives_run_until() {
        let (mut tasks, shared) = (Tasks::default(), Arc::new(()));
        let held = shared.clone();
        tasks.spawn("the loop", async move {
            let _held = held;
            pending().await
        });
        tasks.run_until(async {}).await.unwrap();
        assert_eq!(Arc::strong_count(&shared), 1);
    }
}
