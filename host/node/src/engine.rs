//! The container engine: Docker or Podman, through Docker's API.

mod container;
mod eraser;
mod itself;
mod network;
mod order;

use std::{collections::HashMap, env, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, bail, ensure};
use bollard::{
    API_DEFAULT_VERSION, Docker,
    auth::DockerCredentials,
    errors::Error,
    query_parameters::{CreateImageOptions, ListContainersOptions, RemoveContainerOptions},
};
pub use container::Running;
use ebb_registry::Keyring;
pub use eraser::run_eraser;
use futures::{TryStreamExt, future::join_all};
use k8s_openapi::api::core::v1::Container;
pub use network::{CHECK_PERIOD, Network, run_relay};
pub use order::{Mount, Order};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Options;

/// On everything that ebb creates in the engine. Its value stands for the data directory.
const OWNER: &str = "ebb.dev/instance";

/// For the start of any answer, in seconds.
const TIMEOUT: u64 = 120;

const ADVICE: &str = "Install Docker or Podman and start its socket (`systemctl --user enable --now podman.socket`), or \
                      set DOCKER_HOST. A Service with runtimeClassName: wasm needs neither";

/// The engine, once there is one. It may be started after ebb.
pub struct Engines {
    instance: String,
    scratch: PathBuf,
    internal_listener: std::net::SocketAddr,
    found: Mutex<Option<Arc<Engine>>>,
}

pub struct Engine {
    docker: Docker,
    instance: String,
    scratch: PathBuf,
    internal_listener: std::net::SocketAddr,
    wiring: Mutex<network::Wiring>,
    /// Held while what runs ebb in a container is set up.
    preparing: Mutex<()>,
}

impl Engines {
    pub fn new(options: &Options) -> Self {
        let folder = options.data_dir.canonicalize().unwrap_or_else(|_| options.data_dir.clone());
        Self {
            instance: ebb_api::names::hash(folder.as_os_str().as_encoded_bytes())[..8].into(),
            scratch: crate::scratch::folder(&options.data_dir),
            internal_listener: options.internal_listener,
            found: Mutex::default(),
        }
    }

    pub async fn get(&self) -> anyhow::Result<Arc<Engine>> {
        let mut found = self.found.lock().await;
        if let Some(engine) = &*found {
            return Ok(engine.clone());
        }
        let engine = Engine {
            docker: connect().await.map_err(|error| anyhow!("{error:#}. {ADVICE}"))?,
            instance: self.instance.clone(),
            scratch: self.scratch.clone(),
            internal_listener: self.internal_listener,
            wiring: Mutex::default(),
            preparing: Mutex::default(),
        };
        engine.sweep().await.context("cannot remove the containers of an earlier run")?;
        Ok(found.insert(engine.into()).clone())
    }

    pub async fn close(&self) {
        let Some(engine) = self.found.lock().await.take() else { return };
        if let Err(error) = engine.sweep().await {
            tracing::warn!("cannot remove ebb's containers: {error}");
        }
        // There is none if no container has run.
        let _ = engine.docker.remove_network(&engine.network_name()).await;
    }
}

async fn connect() -> anyhow::Result<Docker> {
    let socket = match env::var("DOCKER_HOST")
        .or_else(|_| env::var("CONTAINER_HOST"))
        .ok()
        .filter(|host| !host.is_empty())
    {
        Some(host) => {
            host.strip_prefix("unix://").context("the container engine must be on this machine, at unix://PATH")?.into()
        }
        None => usual_sockets().find(|socket| socket.exists()).context("no container engine runs on this machine")?,
    };
    let connect = async {
        let docker = Docker::connect_with_unix(&socket.to_string_lossy(), TIMEOUT, API_DEFAULT_VERSION)?;
        anyhow::Ok(tokio::time::timeout(Duration::from_secs(5), docker.negotiate_version()).await??)
    };
    connect
        .await
        .map_err(|error| anyhow!("no container engine answers at {}: {}", socket.display(), error.root_cause()))
}

fn usual_sockets() -> impl Iterator<Item = PathBuf> {
    let within = |variable, path| env::var_os(variable).map(|folder| PathBuf::from(folder).join(path));
    [
        within("XDG_RUNTIME_DIR", "docker.sock"),
        within("HOME", ".docker/run/docker.sock"),
        Some("/var/run/docker.sock".into()),
        within("XDG_RUNTIME_DIR", "podman/podman.sock"),
        Some("/run/podman/podman.sock".into()),
    ]
    .into_iter()
    .flatten()
}

/// The engine's own words, without the client's.
fn plain(error: Error) -> anyhow::Error {
    match error {
        Error::DockerResponseServerError { message, .. } | Error::DockerStreamError { error: message } => {
            anyhow!(message)
        }
        other => anyhow!("the container engine does not answer: {other}"),
    }
}

/// Podman has states, such as `stopped`, that bollard does not know. ebb reads only whether a container is running.
fn despite_state<T: DeserializeOwned>(answer: Result<T, Error>) -> Result<T, Error> {
    let Err(Error::JsonDataError { contents, .. }) = &answer else { return answer };
    let mut value: Value = serde_json::from_str(contents)?;
    value.pointer_mut("/State/Status").map(Value::take);
    for listed in value.as_array_mut().into_iter().flatten() {
        listed.get_mut("State").map(Value::take);
    }
    Ok(serde_json::from_value(value)?)
}

fn is_absent(error: &Error) -> bool {
    matches!(error, Error::DockerResponseServerError { status_code: 404, .. })
}

impl Engine {
    fn labels(&self) -> HashMap<String, String> {
        [(OWNER.into(), self.instance.clone())].into()
    }

    async fn sweep(&self) -> Result<(), Error> {
        let filters = Some([("label".into(), vec![format!("{OWNER}={}", self.instance)])].into());
        let mut own = self
            .docker
            .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
            .await?;
        // Podman removes no container whose network another still uses.
        let is_guest = |container: &mut bollard::models::ContainerSummary| {
            container.labels.iter().any(|labels| labels.contains_key(order::GUEST))
        };
        for group in [own.extract_if(.., is_guest).collect(), own] {
            let removals = group.iter().flat_map(|container| &container.id).map(|id| remove(&self.docker, id));
            join_all(removals).await.into_iter().collect::<Result<(), _>>()?;
        }
        Ok(())
    }

    /// The id of an image that the engine has. Unlike a tag it never comes to mean another image.
    pub async fn image_id(&self, image: &str) -> anyhow::Result<Option<String>> {
        match self.docker.inspect_image(image).await {
            Ok(found) => Ok(found.id.filter(|_| !image.contains('@'))),
            Err(error) if is_absent(&error) => Ok(None),
            Err(error) => Err(plain(error)),
        }
    }

    /// Pulls a container's image, unless the engine has it.
    pub async fn obtain(
        &self,
        container: &Container,
        keyring: impl Future<Output = anyhow::Result<Keyring>>,
    ) -> anyhow::Result<()> {
        let image = container.image.as_deref().unwrap_or_default();
        match self.docker.inspect_image(image).await {
            Err(error) if is_absent(&error) => {}
            found => return found.map(drop).map_err(plain),
        }
        ensure!(
            !image.starts_with("sha256:"),
            "It has been removed from the engine; build it, and deploy a new Revision."
        );
        if container.image_pull_policy.as_deref() == Some("Never") {
            bail!("The engine does not have it, and imagePullPolicy is Never.");
        }
        let reference = ebb_api::image::parse(image)?;
        let mut outcome = Ok(());
        for login in keyring.await?.logins(&reference).matching.into_iter().map(Some).chain([None]) {
            let credentials = login.map(|login| DockerCredentials {
                username: Some(login.username),
                password: Some(login.password),
                serveraddress: Some(reference.registry().into()),
                ..DockerCredentials::default()
            });
            // With no tag, the engine would pull every one.
            let options = CreateImageOptions { from_image: Some(reference.whole()), ..CreateImageOptions::default() };
            match self.docker.create_image(Some(options), None, credentials).try_for_each(async |_| Ok(())).await {
                Ok(()) => return Ok(()),
                Err(error) => outcome = outcome.and(Err(plain(error))),
            }
        }
        outcome
    }
}

async fn remove(docker: &Docker, container: &str) -> Result<(), Error> {
    // A forced removal in Podman would first wait for the container to stop by itself.
    let _ = docker.kill_container(container, None).await;
    match docker.remove_container(container, Some(RemoveContainerOptions { force: true, v: true, link: false })).await {
        Err(error) if is_absent(&error) => Ok(()),
        outcome => outcome,
    }
}
