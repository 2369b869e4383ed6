//! One container in the engine.

mod standby;

use std::time::Duration;

use anyhow::ensure;
use bollard::{
    Docker,
    container::LogOutput,
    errors::Error,
    exec::StartExecResults,
    models::{ContainerInspectResponse, ContainerState, ExecConfig},
    query_parameters::{AttachContainerOptions, KillContainerOptions, LogsOptions, RemoveContainerOptions},
};
use ebb_net::Backoff;
use futures::{FutureExt, StreamExt, TryStreamExt, stream::BoxStream};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::node::engine::{
    errors::{engine_error, ignore_unknown_state, is_not_found},
    mount_table::MountLease,
    stats::ContainerStats,
};

/// While the engine's API is down, nothing can be waited on, so it is polled.
const RECONNECT_BACKOFF: Backoff = Backoff::new(Duration::from_millis(50), Duration::from_secs(1));
/// The API has no call that waits for an exec, and may record the exit code just after the output ends.
const EXEC_BACKOFF: Backoff = Backoff::new(Duration::from_millis(5), Duration::from_millis(100));
/// In case a container's output does not end with the container.
const EXIT_POLL_INTERVAL: Duration = Duration::from_secs(10);
const REMOVAL_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));

pub struct EngineContainer {
    docker: Docker,
    id: String,
    /// `None` for ebb's own containers.
    lease: Option<MountLease>,
    /// The output of the next start, if that has been prepared. The lock only makes this type `Sync`.
    prepared: Mutex<Option<OutputStream>>,
}

pub type OutputStream = BoxStream<'static, Result<LogOutput, Error>>;

impl EngineContainer {
    pub fn new(docker: Docker, id: String, lease: Option<MountLease>) -> Self {
        Self { docker, id, lease, prepared: Mutex::default() }
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn stats(&self) -> ContainerStats {
        ContainerStats { docker: self.docker.clone(), id: self.id.clone() }
    }

    pub(super) async fn inspect(&self) -> Result<ContainerInspectResponse, Error> {
        ignore_unknown_state(self.docker.inspect_container(&self.id, None).await)
    }

    async fn state(&self) -> Result<ContainerState, Error> {
        Ok(self.inspect().await?.state.unwrap_or_default())
    }

    /// What the container prints from now on. This does not follow the log, because Podman drops log lines once the
    /// container has exited.
    pub async fn attach(&self) -> Result<OutputStream, Error> {
        let options = AttachContainerOptions { stream: true, stdout: true, stderr: true, ..Default::default() };
        Ok(self.docker.attach_container(&self.id, Some(options)).await?.output)
    }

    pub(super) async fn start(&self) -> Result<OutputStream, Error> {
        let mut prepared = self.prepared.lock().take();
        // Before the start, anything on the stream means that it has broken.
        prepared.take_if(|output| output.next().now_or_never().is_some());
        let output = match prepared {
            Some(output) => Ok(output),
            None => self.attach().await,
        };
        // If attaching and starting both fail, the error from starting is the clearer one.
        self.docker.start_container(&self.id, None).await?;
        self.lease.iter().for_each(MountLease::mark_mounted);
        output
    }

    /// Returns the exit code, and whether the container ran out of memory. Fails if the container has been removed.
    ///
    /// The engine is asked to wait only after `output_ended`, because Podman 4.4 and older take a whole core for that.
    pub async fn wait(&self, output_ended: impl Future<Output = ()>) -> anyhow::Result<(i64, bool)> {
        let poll = async {
            sleep(EXIT_POLL_INTERVAL).await;
            while self.state().await.is_ok_and(|state| state.running == Some(true)) {
                sleep(EXIT_POLL_INTERVAL).await;
            }
        };
        tokio::select! {
            () = output_ended => {}
            () = poll => {}
        }
        let mut backoff = RECONNECT_BACKOFF;
        loop {
            // bollard reports an exit code other than 0 as an error, and a long wait too, so the state decides.
            let answer = self.docker.wait_container(&self.id, None).next().await;
            match self.state().await {
                Ok(state) if state.running != Some(true) => {
                    return Ok((state.exit_code.unwrap_or(0), state.oom_killed == Some(true)));
                }
                Err(error) if is_not_found(&error) => return Err(engine_error(error)),
                Ok(_) if matches!(answer, Some(Err(Error::RequestTimeoutError))) => backoff.reset(),
                // The wait was cut short. Containers keep running while the engine's API restarts.
                Ok(_) | Err(_) => backoff.wait().await,
            }
        }
    }

    /// Passes everything that the container prints to `write`, until the container ends.
    pub fn forward_output<F: Fn(&[u8])>(
        &self,
        mut output: OutputStream,
        write: F,
    ) -> impl Future<Output = ()> + use<F> {
        let (docker, id) = (self.docker.clone(), self.id.clone());
        async move {
            let mut options = LogsOptions { follow: true, stdout: true, stderr: true, ..LogsOptions::default() };
            loop {
                let end = loop {
                    match output.next().await {
                        Some(Ok(piece)) => write(piece.as_ref()),
                        end => break end,
                    }
                };
                // A timeout is no failure: Podman sends no response head for a log until there is a line.
                if !matches!(end, Some(Err(Error::RequestTimeoutError))) {
                    // If only the engine's API has gone away, the container's log will have the lines that were missed.
                    options.since = jiff::Timestamp::now().as_second().try_into().unwrap_or(i32::MAX);
                    if docker.ping().await.is_ok() {
                        return;
                    }
                    let mut backoff = RECONNECT_BACKOFF;
                    while docker.ping().await.is_err() {
                        backoff.wait().await;
                    }
                }
                output = docker.logs(&id, Some(options.clone())).boxed();
            }
        }
    }

    pub async fn exec(&self, command: &[String]) -> anyhow::Result<()> {
        let config = ExecConfig {
            cmd: Some(command.into()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..ExecConfig::default()
        };
        let run = async {
            let id = self.docker.create_exec(&self.id, config).await?.id;
            if let StartExecResults::Attached { output, .. } = self.docker.start_exec(&id, None).await? {
                output.try_for_each(async |_| Ok(())).await?;
            }
            let mut backoff = EXEC_BACKOFF;
            loop {
                let state = self.docker.inspect_exec(&id).await?;
                if state.running != Some(true) {
                    return Ok(state.exit_code.unwrap_or(-1));
                }
                backoff.wait().await;
            }
        };
        let code = run.await.map_err(engine_error)?;
        ensure!(code == 0, "{command:?} exited with code {code}");
        Ok(())
    }

    /// Sends the image's `STOPSIGNAL` or else SIGTERM, and unpauses the container so that it can handle the signal.
    pub async fn send_stop_signal(&self) {
        let found = self.inspect().await.unwrap_or_default();
        // These calls fail if the container has exited already.
        if found.state.is_some_and(|state| state.paused == Some(true)) {
            let _ = self.docker.unpause_container(&self.id).await;
        }
        let signal = found.config.and_then(|config| config.stop_signal).filter(|signal| !signal.is_empty());
        let options = KillContainerOptions { signal: signal.unwrap_or_else(|| "SIGTERM".into()) };
        let _ = self.docker.kill_container(&self.id, Some(options)).await;
    }

    /// After a failure this keeps trying in the background.
    pub async fn remove(self) {
        if let Err(error) = remove(&self.docker, &self.id).await {
            tracing::warn!("cannot remove the container {} yet: {}", self.id, engine_error(error));
            tokio::spawn(async move {
                let mut backoff = REMOVAL_BACKOFF;
                while remove(&self.docker, &self.id).await.is_err() {
                    backoff.wait().await;
                }
                drop(self.lease);
            });
        }
    }
}

pub async fn remove(docker: &Docker, container: &str) -> Result<(), Error> {
    // A forced removal in Podman would first wait for the container to stop by itself.
    let _ = docker.kill_container(container, None).await;
    match docker.remove_container(container, Some(RemoveContainerOptions { force: true, v: true, link: false })).await {
        Err(error) if is_not_found(&error) => Ok(()),
        result => result,
    }
}
