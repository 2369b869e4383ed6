//! The connection to the engine: pulling images, and starting containers that are labelled as ebb's.

use std::{collections::HashMap, env, path::Path, time::Duration};

use anyhow::{anyhow, bail, ensure};
use bollard::{
    API_DEFAULT_VERSION, Docker,
    auth::DockerCredentials,
    errors::Error,
    models::{ContainerCreateBody, ContainerInspectResponse, ContainerSummary},
    query_parameters::{CreateContainerOptions, CreateImageOptions, ListContainersOptions},
};
use ebb_registry::Keyring;
use futures::{TryStreamExt, future::join_all};
use k8s_openapi::api::core::v1::Container;

use crate::node::engine::{
    config::{ContainerConfig, SIDECAR_LABEL},
    container::{EngineContainer, OutputStream, remove},
    errors::{engine_error, ignore_unknown_state, is_not_found},
    mount_table::MountLease,
    socket::{self, Sockets},
    user::RunAs,
};

/// On everything that ebb creates in the engine.
const INSTANCE_LABEL: &str = "ebb.dev/instance";

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Bounds the wait for the head of each response.
const RESPONSE_TIMEOUT_SECONDS: u64 = 120;

#[derive(Clone)]
pub struct EngineClient {
    pub(super) docker: Docker,
    /// A hash of the data directory's path, so that several `ebb up` can share an engine.
    pub(super) instance: String,
}

impl EngineClient {
    pub async fn connect(instance: String) -> anyhow::Result<Self> {
        Ok(Self { docker: connect().await?, instance })
    }

    pub fn labels(&self) -> HashMap<String, String> {
        [(INSTANCE_LABEL.into(), self.instance.clone())].into()
    }

    pub async fn remove_all_containers(&self) -> Result<(), Error> {
        let filters = Some([("label".into(), vec![format!("{INSTANCE_LABEL}={}", self.instance)])].into());
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let mut containers = ignore_unknown_state(self.docker.list_containers(Some(options)).await)?;
        // With cgroup v1, a paused container does not die of SIGKILL. The call fails for those that are not paused.
        join_all(containers.iter().flat_map(|container| &container.id).map(|id| self.docker.unpause_container(id)))
            .await;
        // Sidecars go first: Podman does not remove a container while another container uses its network.
        let is_sidecar =
            |container: &mut ContainerSummary| container.labels.iter().any(|labels| labels.contains_key(SIDECAR_LABEL));
        for group in [containers.extract_if(.., is_sidecar).collect(), containers] {
            let removals = group.iter().flat_map(|container| &container.id).map(|id| remove(&self.docker, id));
            join_all(removals).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// The id of an image that the engine has. Unlike a tag it never comes to mean another image.
    pub async fn image_id(&self, image: &str) -> anyhow::Result<Option<String>> {
        match self.docker.inspect_image(image).await {
            Ok(found) => Ok(found.id.filter(|_| !image.contains('@'))),
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(engine_error(error)),
        }
    }

    /// Pulls a container's image, unless the engine has it.
    pub async fn ensure_image(
        &self,
        container: &Container,
        keyring: impl Future<Output = anyhow::Result<Keyring>>,
    ) -> anyhow::Result<()> {
        let image = container.image.as_deref().unwrap_or_default();
        match self.docker.inspect_image(image).await {
            Err(error) if is_not_found(&error) => {}
            found => return found.map(drop).map_err(engine_error),
        }
        ensure!(
            !image.starts_with("sha256:"),
            "It has been removed from the engine; build it, and deploy a new Revision."
        );
        if container.image_pull_policy.as_deref() == Some("Never") {
            bail!("The engine does not have it, and imagePullPolicy is Never.");
        }
        let reference = ebb_api::image::parse(image)?;
        let mut result = Ok(());
        for login in keyring.await?.logins(&reference).matching.into_iter().map(Some).chain([None]) {
            let credentials = login.map(|login| DockerCredentials {
                username: Some(login.username),
                password: Some(login.password),
                serveraddress: Some(reference.registry().into()),
                ..DockerCredentials::default()
            });
            // With no tag, the engine would pull every tag.
            let options = CreateImageOptions { from_image: Some(reference.whole()), ..CreateImageOptions::default() };
            match self.docker.create_image(Some(options), None, credentials).try_for_each(async |_| Ok(())).await {
                Ok(()) => return Ok(()),
                Err(error) => result = result.and(Err(engine_error(error))),
            }
        }
        result
    }

    /// Also returns the loopback port at which each of `config.ports` is published.
    pub async fn start(
        &self,
        config: ContainerConfig<'_>,
        lease: MountLease,
    ) -> anyhow::Result<(EngineContainer, OutputStream, HashMap<u16, u16>)> {
        let name = format!("{}_{}_{}", config.pod.namespace, config.pod.name, config.container.name);
        let (run_as, mut body, mut image_user) = (RunAs::new(config.spec, config.container), config.body()?, None);
        if run_as.needs_image_user() {
            let image = self.docker.inspect_image(body.image.as_deref().unwrap_or_default()).await;
            image_user = image.map_err(engine_error)?.config.and_then(|config| config.user);
        }
        body.user = run_as.resolve(&image_user.unwrap_or_default())?;
        let (container, output, found) = self.create_and_start(&name, body, Some(lease)).await?;
        // A container that has already exited has no published ports.
        let published = found.network_settings.and_then(|settings| settings.ports).unwrap_or_default();
        let ports = config.ports.iter().filter_map(|port| {
            let binding = published.get(&format!("{port}/tcp"))?.as_ref()?.first()?;
            Some((*port, binding.host_port.as_ref()?.parse().ok()?))
        });
        Ok((container, output, ports.collect()))
    }

    /// Replaces any container of the same name.
    pub(super) async fn create_and_start(
        &self,
        name: &str,
        mut body: ContainerCreateBody,
        lease: Option<MountLease>,
    ) -> anyhow::Result<(EngineContainer, OutputStream, ContainerInspectResponse)> {
        let (docker, name) = (&self.docker, format!("ebb-{}_{name}", self.instance));
        body.labels.get_or_insert_default().extend(self.labels());
        remove(docker, &name).await.map_err(engine_error)?;
        let options = CreateContainerOptions { name: Some(name), ..CreateContainerOptions::default() };
        let id = docker.create_container(Some(options), body).await.map_err(engine_error)?.id;
        let container = EngineContainer::new(docker.clone(), id, lease);
        let start = async { Ok((container.start().await?, container.inspect().await?)) };
        match start.await {
            Ok((output, found)) => Ok((container, output, found)),
            Err(error) => {
                container.remove().await;
                Err(engine_error(error))
            }
        }
    }
}

async fn connect() -> anyhow::Result<Docker> {
    match socket::find(|name| env::var_os(name))? {
        Sockets::Named(socket, setting) => {
            connect_to(&socket).await.map_err(|error| anyhow!("{error} (from {setting})"))
        }
        Sockets::Usual(sockets) => {
            // An engine that has stopped may have left its socket, and another user's may be closed to this one.
            let mut failures = Vec::new();
            for socket in sockets.iter().filter(|socket| socket.exists()) {
                match connect_to(socket).await {
                    Ok(docker) => return Ok(docker),
                    Err(error) => failures.push(error.to_string()),
                }
            }
            ensure!(!failures.is_empty(), "no container engine runs on this machine");
            bail!(failures.join("; "))
        }
    }
}

async fn connect_to(socket: &Path) -> anyhow::Result<Docker> {
    let connect = async {
        let docker =
            Docker::connect_with_unix(&socket.to_string_lossy(), RESPONSE_TIMEOUT_SECONDS, API_DEFAULT_VERSION)?;
        anyhow::Ok(tokio::time::timeout(CONNECT_TIMEOUT, docker.negotiate_version()).await??)
    };
    connect
        .await
        .map_err(|error| anyhow!("no container engine answers at {}: {}", socket.display(), error.root_cause()))
}
