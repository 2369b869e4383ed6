//! Gathers what a pod needs, and starts its containers or its component.

use std::{collections::HashMap, convert::Infallible, fs, future::pending, net::Ipv4Addr, path::PathBuf, sync::Arc};

use anyhow::Context;
use ebb_api::wasm;
use ebb_registry::Keyring;
use ebb_runner::{Component, Grant};
use k8s_openapi::api::core::v1::Container;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    Worker,
    environment::{self, Variables},
    health,
    process::{Body, Process},
    report::Trouble,
    termination, volumes,
};
use crate::engine::{CHECK_PERIOD, Engine, Network, Order};

const BAD_CONFIGURATION: &str = "CreateContainerConfigError";
const NO_IMAGE: &str = "ErrImagePull";

pub struct Plan {
    means: Means,
    /// By container.
    variables: HashMap<String, Variables>,
}

enum Means {
    Component(Component, wasm::Settings),
    Engine(Arc<Engine>, Network),
}

impl Plan {
    /// For some of the pod's containers. The first takes the blame for what the whole pod lacks.
    pub async fn make(worker: &Worker, containers: &[&Container]) -> Result<Self, Trouble> {
        let (node, template, namespace) = (&worker.node, &worker.template, &worker.key.namespace);
        let (first, mut variables) = (containers[0], HashMap::new());
        for container in containers {
            let resolved = environment::resolve(worker, container).await;
            variables.insert(container.name.clone(), resolved.map_err(Trouble::of(container, BAD_CONFIGURATION))?);
        }
        volumes::write(worker).await.map_err(Trouble::of(first, BAD_CONFIGURATION))?;

        if let Some(settings) = &template.component {
            let compiled = template.compiled.get_or_try_init(async || {
                let bytes = node.components.fetch(&node.client, namespace, &template.spec, &settings.image).await;
                let bytes = bytes.map_err(Trouble::of(first, NO_IMAGE))?;
                node.components.load(bytes).await.map_err(Trouble::of(first, "InvalidComponent"))
            });
            return Ok(Self { means: Means::Component(compiled.await?.clone(), settings.clone()), variables });
        }

        worker.report.set_ready(false).await;
        let engine = node.engines.get().await.map_err(Trouble::of(first, "NoContainerEngine"))?;
        let network = engine.network().await.map_err(Trouble::of(first, "NoContainerEngine"))?;
        for container in containers {
            let keyring = async { Ok(Keyring::of_pod(&node.client, namespace, &template.spec).await?) };
            engine.obtain(container, keyring).await.map_err(Trouble::of(container, NO_IMAGE))?;
        }
        write_hosts(worker, &network).map_err(Trouble::of(first, BAD_CONFIGURATION))?;
        Ok(Self { means: Means::Engine(engine, network), variables })
    }

    pub async fn start(
        &self,
        worker: &Worker,
        container: &Container,
        first: Option<&Process>,
    ) -> anyhow::Result<Process> {
        let variables = self.variables.get(&container.name).cloned().unwrap_or_default();
        let app_port = worker.template.helper.as_ref().map(|helper| helper.app_port);
        let mut mounts = volumes::mounts(worker, container)?;
        if worker.template.is_for_job() {
            mounts.push(termination::mount(worker, container)?);
        }
        let log = worker.node.logs.begin(&worker.key, &container.name);
        let writer = log.clone();
        let (body, ports) = match &self.means {
            Means::Component(component, settings) => {
                let (listener, node) = (ebb_net::listen((Ipv4Addr::LOCALHOST, 0).into())?, worker.node.clone());
                let ports = app_port.into_iter().zip([listener.local_addr()?.port()]).collect();
                let grant = Grant {
                    settings: settings.clone(),
                    environment: variables.into_iter().collect(),
                    folders: mounts.into_iter().map(|mount| (mount.source, mount.target)).collect(),
                    log: Arc::new(move |bytes| writer.write(bytes)),
                    directory: Box::new(move |host| node.locate(host)),
                };
                (Body::Component { _serving: component.serve(listener, grant)? }, ports)
            }
            Means::Engine(engine, network) => {
                let expand = |words: &Option<Vec<String>>| -> anyhow::Result<Option<Vec<String>>> {
                    let words = words.iter().flatten().map(|word| environment::expand(word, &variables));
                    let words = words.collect::<anyhow::Result<Vec<String>>>().inspect_err(|_| log.end())?;
                    Ok(Some(words).filter(|words| !words.is_empty()))
                };
                let host = first.and_then(|first| match &first.body {
                    Body::Container { container, .. } => Some(container),
                    Body::Component { .. } => None,
                });
                let is_serving = container.name == worker.template.containers()[0].name;
                let order = Order {
                    pod: &worker.key,
                    spec: &worker.template.spec,
                    container,
                    command: expand(&container.command)?,
                    arguments: expand(&container.args)?,
                    variables: &variables,
                    mounts,
                    hosts_file: network.relay.is_some().then(|| hosts_file(worker)),
                    ports: if is_serving { health::ports(&worker.template) } else { Vec::new() },
                    network,
                    host,
                };
                let (container, attachment, ports) = engine.start(order).await.inspect_err(|_| log.end())?;
                let logged = CancellationToken::new();
                let (output, done) = (container.output(attachment, move |bytes| writer.write(bytes)), logged.clone());
                let logger = tokio::spawn(async move {
                    output.await;
                    done.cancel();
                });
                (Body::Container { container, logged, _logger: AbortOnDropHandle::new(logger) }, ports)
            }
        };
        if let Some(port) = app_port.and_then(|port| ports.get(&port)) {
            worker.report.set_port(*port).await;
        }
        Ok(Process { body, ports, log })
    }

    /// Adds the names of Services that are created while the pod runs, and follows the relay.
    pub async fn keep_hosts(&self, worker: &Worker) -> Infallible {
        let Means::Engine(engine, Network { relay: Some(_), .. }) = &self.means else { return pending().await };
        let mut changes = worker.node.names_changed.subscribe();
        loop {
            // A task, so that the end of this pod does not cut the start of a relay short.
            let engine = engine.clone();
            if let Ok(Ok(network)) = tokio::spawn(async move { engine.network().await }).await
                && let Err(error) = write_hosts(worker, &network)
            {
                tracing::warn!("{error:#}");
            }
            let _ = tokio::time::timeout(CHECK_PERIOD, changes.changed()).await;
        }
    }
}

fn hosts_file(worker: &Worker) -> PathBuf {
    worker.folder.join("hosts")
}

/// In place, since a mount follows the file and not its name.
fn write_hosts(worker: &Worker, network: &Network) -> anyhow::Result<()> {
    let Some(relay) = &network.relay else { return Ok(()) };
    let mut text = format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {}\n", worker.key.name);
    text += &format!("{} host.docker.internal host.containers.internal\n", relay.gateway);
    for alias in worker.template.spec.host_aliases.iter().flatten() {
        text += &format!("{} {}\n", alias.ip, alias.hostnames.as_deref().unwrap_or_default().join(" "));
    }
    text += &worker.node.hosts_lines(&relay.address);
    let (path, length) = (hosts_file(worker), text.len() as u64);
    if fs::read(&path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    let write = || {
        fs::create_dir_all(&worker.folder)?;
        // Without truncating first, so that no lookup finds it empty.
        let mut file = fs::File::options().write(true).create(true).truncate(false).open(&path)?;
        std::io::Write::write_all(&mut file, text.as_bytes())?;
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        file.set_len(length)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
