//! Pauses a container and unpauses it, or ends it and starts it again. Somebody may have done either behind ebb's back.

use std::time::Duration;

use anyhow::{Context, ensure};
use bollard::query_parameters::TopOptions;
use tokio::time::{Instant, timeout};

use super::{EngineContainer, OutputStream, RECONNECT_BACKOFF};
use crate::node::engine::{
    errors::{engine_error, is_not_found},
    mount_table::MountLease,
};

/// How long an engine that is restarting may take to unpause a container, or to end one that it has killed.
const ENGINE_TIMEOUT: Duration = Duration::from_secs(10);

impl EngineContainer {
    /// `None` if the engine does not say.
    pub async fn count_processes(&self) -> Option<usize> {
        // Podman answers the first by itself, and would need `ps` in the image for the second. Docker refuses the first.
        for ps_args in ["pid", "-e"] {
            if let Ok(top) = self.docker.top_processes(&self.id, Some(TopOptions { ps_args: ps_args.into() })).await {
                return top.processes.as_ref().map(Vec::len);
            }
        }
        None
    }

    pub async fn pause(&self) -> anyhow::Result<()> {
        let Err(error) = self.docker.pause_container(&self.id).await else { return Ok(()) };
        ensure!(self.state().await.is_ok_and(|state| state.paused == Some(true)), engine_error(error));
        Ok(())
    }

    /// Succeeds if the container runs afterwards.
    pub async fn unpause(&self) -> anyhow::Result<()> {
        let (deadline, mut backoff) = (Instant::now() + ENGINE_TIMEOUT, RECONNECT_BACKOFF);
        while let Err(error) = self.docker.unpause_container(&self.id).await {
            ensure!(!is_not_found(&error) && Instant::now() < deadline, engine_error(error));
            match self.state().await {
                Ok(state) if state.paused != Some(true) => {
                    ensure!(state.running == Some(true), "it has ended");
                    break;
                }
                _ => backoff.wait().await,
            }
        }
        Ok(())
    }

    /// Returns once the container has ended.
    pub async fn kill(&self) -> anyhow::Result<()> {
        let kill = async {
            // This fails if the container has exited already.
            let _ = self.docker.kill_container(&self.id, None).await;
            self.wait(async {}).await
        };
        timeout(ENGINE_TIMEOUT, kill).await.context("the container engine does not end it")?.map(drop)
    }

    /// For a container that has ended, and so can write to no volume.
    pub fn release_mounts(&mut self) {
        self.lease = None;
    }

    /// Attaches to a container that has ended. Podman then makes its network and its mounts, which is most of a start.
    pub async fn prepare_start(&self) {
        // After a failure the start attaches, and reports what is wrong.
        let output = self.attach().await.ok();
        *self.prepared.lock() = output;
    }

    /// Starts a container that has ended. The engine resolves the paths of its mounts again, so it needs a new lease.
    pub async fn start_again(&mut self, lease: MountLease) -> anyhow::Result<OutputStream> {
        self.lease = Some(lease);
        self.start().await.map_err(engine_error)
    }
}
