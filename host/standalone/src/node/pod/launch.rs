//! Gathers what a pod needs, and starts its containers or its component.

use std::{collections::HashMap, convert::Infallible, future::pending, net::Ipv4Addr, sync::Arc, time::Duration};

use ebb_api::{
    keys,
    variables::{self, Variables},
    wasm,
};
use ebb_net::Backoff;
use ebb_registry::Keyring;
use ebb_runner::{Component, GuestConfig, Server};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Container;

use crate::node::{
    engine::{ContainerConfig, Engine, Network},
    pod::{
        environment, host_ports, hosts,
        local_pod::LocalPod,
        mounts, probes,
        process::{Output, Process, ProcessKind},
        status::SetupError,
        termination_log, volumes,
    },
};

/// For a pod that cannot start. The cause is outside the pod and a try costs little, so the delays stay short.
pub const SETUP_BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(10));

const CONFIG_ERROR: &str = "CreateContainerConfigError";
const IMAGE_PULL_ERROR: &str = "ErrImagePull";

pub struct Launcher {
    runtime: Runtime,
    /// By container.
    variables: HashMap<String, Variables>,
}

enum Runtime {
    Component(Component, wasm::Settings),
    Engine(Arc<Engine>, Network),
}

impl Launcher {
    /// Prepares to start `containers`. An error of the whole pod is reported on the first of them.
    pub async fn prepare(pod: &LocalPod, containers: &[&Container]) -> Result<Self, SetupError> {
        let (node, template, namespace) = (&pod.node, &pod.template, &pod.key.namespace);
        let (first, mut variables) = (containers[0], HashMap::new());
        for container in containers {
            let resolved = environment::resolve(pod, container).await;
            variables.insert(container.name.clone(), resolved.map_err(SetupError::of(container, CONFIG_ERROR))?);
        }
        volumes::write(pod).await.map_err(SetupError::of(first, CONFIG_ERROR))?;

        if let Some(settings) = &template.component {
            let compiled = template.compiled.get_or_try_init(async || {
                let fetch = component_source(pod, &settings.image);
                let bytes = fetch().await.map_err(SetupError::of(first, IMAGE_PULL_ERROR))?;
                let component = node.components.load(bytes).await.map_err(SetupError::of(first, "InvalidComponent"))?;
                Ok(component.with_refetch(fetch))
            });
            return Ok(Self { runtime: Runtime::Component(compiled.await?.clone(), settings.clone()), variables });
        }

        pod.status.set_ready(false).await;
        let engine = node.engine.get().await.map_err(SetupError::of(first, "NoContainerEngine"))?;
        let network = engine.ensure_network().await.map_err(SetupError::of(first, "NoContainerEngine"))?;
        for container in containers {
            let keyring = async { Ok(Keyring::of_pod(&node.client, namespace, &template.spec).await?) };
            engine
                .client
                .ensure_image(container, keyring)
                .await
                .map_err(SetupError::of(container, IMAGE_PULL_ERROR))?;
        }
        hosts::write(pod, &network).map_err(SetupError::of(first, CONFIG_ERROR))?;
        Ok(Self { runtime: Runtime::Engine(engine, network), variables })
    }

    /// `first` is the pod's first process, whose network a sidecar joins.
    ///
    /// Never cancel this: that could leave a container running that ebb does not know of.
    pub async fn start(
        &self,
        pod: &LocalPod,
        container: &Container,
        first: Option<&Process>,
    ) -> anyhow::Result<Process> {
        let variables = self.variables.get(&container.name).cloned().unwrap_or_default();
        let app_port = pod.template.helper.as_ref().map(|helper| helper.app_port);
        let log = pod.node.logs.start_run(&pod.key, &container.name);
        let writer = log.clone();
        let (kind, ports, mount_sources) = match &self.runtime {
            Runtime::Component(component, settings) => {
                let (listener, node) = (ebb_net::listen((Ipv4Addr::LOCALHOST, 0).into())?, pod.node.clone());
                let ports = app_port.into_iter().zip([listener.local_addr()?.port()]).collect();
                let config = GuestConfig {
                    settings: settings.clone(),
                    environment: variables.into_iter().collect(),
                    mounts: mounts::for_component(pod, container).inspect_err(|_| log.end())?,
                    log: Arc::new(move |bytes| writer.write(bytes)),
                    resolver: Box::new(move |host| node.local_names.resolve(host)),
                };
                (ProcessKind::Component { server: Server::start(component, listener, config)? }, ports, Vec::new())
            }
            Runtime::Engine(engine, network) => {
                let expand = |words: &Option<Vec<String>>| -> anyhow::Result<Option<Vec<String>>> {
                    let words = words
                        .iter()
                        .flatten()
                        .map(|word| variables::expand(word, &variables).map_err(anyhow::Error::from));
                    let words = words.collect::<anyhow::Result<Vec<String>>>().inspect_err(|_| log.end())?;
                    Ok(Some(words).filter(|words| !words.is_empty()))
                };
                let network_of = first.and_then(|first| match &first.kind {
                    ProcessKind::Container { container, .. } => Some(container.id()),
                    ProcessKind::Component { .. } => None,
                });
                let is_init = pod.template.spec.containers.iter().all(|other| other.name != container.name);
                let (mut mounts, lease) = mounts::for_container(pod, container).await.inspect_err(|_| log.end())?;
                let mount_sources = mounts.iter().map(|mount| mount.source.clone()).collect();
                if pod.template.is_for_job() {
                    mounts.push(termination_log::mount(pod, container).inspect_err(|_| log.end())?);
                }
                let ports = if first.is_none() && !is_init { probes::ports(&pod.template) } else { Vec::new() };
                let fixed_ports = if pod.template.stops_in_standby() { &ports[..] } else { &[] };
                let config = ContainerConfig {
                    pod: &pod.key,
                    spec: &pod.template.spec,
                    container,
                    command: expand(&container.command)?,
                    arguments: expand(&container.args)?,
                    variables: &variables,
                    mounts,
                    hosts_file: network.relay.is_some().then(|| hosts::path(pod)),
                    host_ports: host_ports::choose(fixed_ports).inspect_err(|_| log.end())?,
                    ports,
                    network: &network.name,
                    network_of,
                };
                let (container, output, ports) = engine.client.start(config, lease).await.inspect_err(|_| log.end())?;
                let output = Output::new(&container, output, writer);
                (ProcessKind::Container { container, output }, ports, mount_sources)
            }
        };
        if let Some(port) = app_port.and_then(|port| ports.get(&port)) {
            pod.status.set_port(keys::HOST_PORT, *port).await;
        }
        Ok(Process { kind, ports, mount_sources, log })
    }

    /// Keeps the pod's volumes and its hosts file current.
    pub async fn refresh_files(&self, pod: &LocalPod) -> Infallible {
        let hosts = async {
            match &self.runtime {
                Runtime::Engine(engine, Network { relay: Some(_), .. }) => hosts::refresh(pod, engine).await,
                _ => pending().await,
            }
        };
        tokio::select! {
            never = volumes::refresh(pod) => never,
            never = hosts => never,
        }
    }
}

/// Gets the bytes of a pod's component, as often as they are needed. The template keeps it, so it must not hold that.
fn component_source(pod: &LocalPod, image: &str) -> impl Fn() -> BoxFuture<'static, anyhow::Result<Vec<u8>>> + use<> {
    let source = Arc::new((pod.node.clone(), pod.key.namespace.clone(), pod.template.spec.clone(), image.to_owned()));
    move || {
        let source = source.clone();
        Box::pin(async move {
            let (node, namespace, spec, image) = &*source;
            node.components.fetch(image, async { Ok(Keyring::of_pod(&node.client, namespace, spec).await?) }).await
        })
    }
}
