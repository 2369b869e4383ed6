//! One container in the engine.

use std::{collections::HashMap, time::Duration};

use anyhow::ensure;
use bollard::{
    Docker,
    container::LogOutput,
    errors::Error,
    exec::StartExecResults,
    models::{ContainerCreateBody, ContainerInspectResponse, ExecConfig},
    query_parameters::{AttachContainerOptions, CreateContainerOptions, KillContainerOptions, LogsOptions},
};
use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use tokio::time::sleep;

use super::{Engine, Order, despite_state, is_absent, plain, remove};

const RETRY: Duration = Duration::from_secs(1);

pub struct Running {
    docker: Docker,
    pub(super) id: String,
}

pub type Attachment = BoxStream<'static, Result<LogOutput, Error>>;

impl Engine {
    /// Also returns the port on loopback for each that the order lists.
    pub async fn start(&self, order: Order<'_>) -> anyhow::Result<(Running, Attachment, HashMap<u16, u16>)> {
        let name = format!("{}_{}_{}", order.pod.namespace, order.pod.name, order.container.name);
        let (running, attachment, found) = self.launch(&name, order.body()?).await?;
        // A container that has already exited has none.
        let published = found.network_settings.and_then(|settings| settings.ports).unwrap_or_default();
        let ports = order.ports.iter().filter_map(|port| {
            let binding = published.get(&format!("{port}/tcp"))?.as_ref()?.first()?;
            Some((*port, binding.host_port.as_ref()?.parse().ok()?))
        });
        Ok((running, attachment, ports.collect()))
    }

    /// Replaces any container of the same name.
    pub(super) async fn launch(
        &self,
        name: &str,
        mut body: ContainerCreateBody,
    ) -> anyhow::Result<(Running, Attachment, ContainerInspectResponse)> {
        let (docker, name) = (&self.docker, format!("ebb-{}_{name}", self.instance));
        body.labels.get_or_insert_default().extend(self.labels());
        remove(docker, &name).await.map_err(plain)?;
        let options = CreateContainerOptions { name: Some(name), ..CreateContainerOptions::default() };
        let running = Running {
            id: docker.create_container(Some(options), body).await.map_err(plain)?.id,
            docker: docker.clone(),
        };
        let start = async {
            // Following the log would not do: Podman drops lines of it once the container has exited.
            let options = AttachContainerOptions { stream: true, stdout: true, stderr: true, ..Default::default() };
            let attached = docker.attach_container(&running.id, Some(options)).await;
            // If both fail, this names the cause more plainly.
            docker.start_container(&running.id, None).await?;
            Ok((attached?.output, running.inspect().await?))
        };
        match start.await {
            Ok((attachment, found)) => Ok((running, attachment, found)),
            Err(error) => {
                running.remove().await;
                Err(plain(error))
            }
        }
    }
}

impl Running {
    async fn inspect(&self) -> Result<ContainerInspectResponse, Error> {
        despite_state(self.docker.inspect_container(&self.id, None).await)
    }

    /// The exit code, and whether it ran out of memory.
    pub async fn wait(&self) -> anyhow::Result<(i64, bool)> {
        loop {
            // This reports a code other than 0 as an error, and so a long wait too. The state says which it was.
            let answer = self.docker.wait_container(&self.id, None).next().await;
            let state = match self.inspect().await {
                Ok(found) => found.state.unwrap_or_default(),
                Err(error) if is_absent(&error) => return Err(plain(error)),
                // Containers run on while the engine's API restarts.
                Err(_) => {
                    sleep(RETRY).await;
                    continue;
                }
            };
            if state.running != Some(true) {
                return Ok((state.exit_code.unwrap_or(0), state.oom_killed == Some(true)));
            }
            if !matches!(answer, Some(Err(Error::RequestTimeoutError))) {
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    pub(super) async fn is_running(&self) -> bool {
        self.inspect().await.is_ok_and(|found| found.state.is_some_and(|state| state.running == Some(true)))
    }

    /// Passes on all that it prints, until it ends.
    pub fn output<F: Fn(&[u8])>(&self, mut output: Attachment, write: F) -> impl Future<Output = ()> + use<F> {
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
                // Podman does not begin to answer for a log until there is a line.
                if !matches!(end, Some(Err(Error::RequestTimeoutError))) {
                    // The engine's API may have gone away, and not the container. Its log then has what was missed.
                    options.since = jiff::Timestamp::now().as_second().try_into().unwrap_or(i32::MAX);
                    if docker.ping().await.is_ok() {
                        return;
                    }
                    while docker.ping().await.is_err() {
                        sleep(RETRY).await;
                    }
                }
                output = docker.logs(&id, Some(options.clone())).boxed();
            }
        }
    }

    pub async fn execute(&self, command: &[String]) -> anyhow::Result<()> {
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
            loop {
                let state = self.docker.inspect_exec(&id).await?;
                if state.running != Some(true) {
                    return Ok(state.exit_code.unwrap_or(-1));
                }
                sleep(Duration::from_millis(10)).await;
            }
        };
        let code = run.await.map_err(plain)?;
        ensure!(code == 0, "{command:?} exited with code {code}");
        Ok(())
    }

    pub async fn signal(&self) {
        // This fails if it has exited already.
        let _ = self.docker.kill_container(&self.id, Some(KillContainerOptions { signal: "SIGTERM".into() })).await;
    }

    /// After a failure it goes on trying in the background.
    pub async fn remove(self) {
        if let Err(error) = remove(&self.docker, &self.id).await {
            tracing::warn!("cannot remove the container {} yet: {}", self.id, plain(error));
            tokio::spawn(async move {
                while remove(&self.docker, &self.id).await.is_err() {
                    sleep(RETRY * 5).await;
                }
            });
        }
    }
}
