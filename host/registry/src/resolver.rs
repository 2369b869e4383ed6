//! Turns image tags into digests, so that every pod of a revision runs the same code.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Context, anyhow, ensure};
use ebb_api::{
    config::{Config, Deployment},
    serving::{ContainerStatus, Revision},
    standby::{Entrypoint, Mode},
    wasm::Source,
};
use ebb_net::client::Guard;
use futures::{StreamExt, future::BoxFuture, stream};
use hyper_util::client::proxy::matcher::Matcher;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::{Client, ResourceExt};
use oci_spec::distribution::Reference;
use parking_lot::Mutex;
use tokio::{sync::OnceCell, time::timeout};

use crate::{Failure, Keyring, Logins, Registries, service_account};

/// Of one revision's containers.
const MAX_CONCURRENT_LOOKUPS: usize = 4;

#[derive(Clone)]
pub struct Digests {
    pub containers: Vec<ContainerStatus>,
    pub init_containers: Vec<ContainerStatus>,
    /// The containers whose registry denies ebb or cannot be reached, each with the cause. They have no digest.
    pub left_to_nodes: BTreeMap<String, String>,
    pub entrypoints: Entrypoints,
}

/// By the name of each container whose image matters to standby: its entry point, or why ebb cannot read that.
pub type Entrypoints = BTreeMap<String, Result<Entrypoint, String>>;

/// Images that are on this machine, and need no registry.
pub trait LocalImages: Send + Sync {
    /// The image by its digest, or `None` to ask the registry. The error is a message for the revision's status.
    fn resolve<'a>(&'a self, image: &'a str, is_wasm: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>>;
}

pub struct Resolver {
    client: Client,
    local: Option<Arc<dyn LocalImages>>,
    registries: Mutex<Registries>,
}

impl Resolver {
    pub fn new(client: Client, local: Option<Arc<dyn LocalImages>>) -> Arc<Self> {
        Arc::new(Self { client, local, registries: Mutex::new(Registries::guarded(Guard::default())) })
    }

    /// A change of the allowed addresses also ends the connections that were made before it.
    fn registries(&self, config: &Config) -> Registries {
        // Whoever may run this machine's images may also use a registry on it.
        let (allowed, allows_loopback) = (config.network.allowed_lookup_addresses.clone(), self.local.is_some());
        let (guard, mut registries) =
            (Guard { allowed, allows_loopback, requires_https: false }, self.registries.lock());
        if *registries.guard() != guard {
            *registries = Registries::guarded(guard);
        }
        // The rest of the time is for the requests, so that a busy registry is not taken for an unreachable one.
        registries.clone().waiting_at_most(config.deployment.digest_timeout / 4)
    }

    /// With `nodes_can_pin`, a container's image that is inaccessible to ebb is no error.
    pub async fn resolve(&self, revision: &Revision, config: &Config, nodes_can_pin: bool) -> anyhow::Result<Digests> {
        let (pod, keyring) = (&revision.spec.pod, OnceCell::new());
        let containers = Vec::from_iter(pod.containers.iter().chain(pod.init_containers.iter().flatten()));
        let lookups =
            Vec::from_iter(containers.iter().map(|it| self.resolve_container(it, revision, config, &keyring)));
        let mut lookups = stream::iter(lookups).buffered(MAX_CONCURRENT_LOOKUPS);
        let (mut statuses, mut left_to_nodes) = (Vec::new(), BTreeMap::new());
        while let Some(found) = lookups.next().await {
            let container = containers[statuses.len()];
            // Without a pull, nothing would show that the tenant may use an image that is on the node.
            let node_may_pull =
                nodes_can_pin && !revision.spec.is_wasm() && container.image_pull_policy.as_deref() != Some("Never");
            let image_digest = match found {
                Err(error) if node_may_pull && Failure::of(&error).is_some_and(Failure::is_inaccessible) => {
                    left_to_nodes.insert(container.name.clone(), format!("{error:#}"));
                    None
                }
                found => found.with_context(|| {
                    format!("Unable to fetch image {:?}", container.image.as_deref().unwrap_or_default())
                })?,
            };
            statuses.push(ContainerStatus { name: container.name.clone(), image_digest });
        }
        let init_containers = statuses.split_off(pod.containers.len());
        let entrypoints = self.entrypoints(revision, &statuses, config, &keyring).await;
        Ok(Digests { containers: statuses, init_containers, left_to_nodes, entrypoints })
    }

    async fn entrypoints(
        &self,
        revision: &Revision,
        pinned: &[ContainerStatus],
        config: &Config,
        keyring: &OnceCell<Keyring>,
    ) -> Entrypoints {
        // A container engine on this machine starts and stops a container itself.
        let has_launcher = self.local.is_none() && !revision.spec.is_wasm();
        let Some(mode) = config.autoscaler.standby_mode(revision.annotations()).filter(|_| has_launcher) else {
            return Entrypoints::new();
        };
        let (pod, registries, config) = (&revision.spec.pod, &self.registries(config), &config.deployment);
        let read = async |pinned: &ContainerStatus| {
            let image = pinned.image_digest.as_deref().context("ebb has not resolved its tag, which may move")?;
            let (reference, namespace) = (ebb_api::image::parse(image)?, revision.namespace().unwrap_or_default());
            ensure!(!is_skipped(&reference, config), "its registry is in registries-skipping-tag-resolving");
            let logins = keyring.get_or_try_init(|| self.keyring(&namespace, pod, config)).await?.logins(&reference);
            with_timeout(config, registries.entrypoint(&reference, &logins)).await
        };
        // To stop an app, ebb also needs the image's stop signal.
        let is_needed =
            |container: &Container| mode == Mode::Stopped || container.command.iter().flatten().count() == 0;
        let needed = pod.containers.iter().zip(pinned).filter(|(container, _)| is_needed(container));
        let needed = Vec::from_iter(needed.map(|(_, pinned)| pinned));
        let found =
            stream::iter(Vec::from_iter(needed.iter().map(|pinned| read(pinned)))).buffered(MAX_CONCURRENT_LOOKUPS);
        let found =
            found.collect::<Vec<_>>().await.into_iter().map(|found| found.map_err(|error| format!("{error:#}")));
        needed.iter().map(|pinned| pinned.name.clone()).zip(found).collect()
    }

    /// `None` for an image that keeps its tag. `keyring` is filled when a container first needs the pull secrets.
    async fn resolve_container(
        &self,
        container: &Container,
        revision: &Revision,
        config: &Config,
        keyring: &OnceCell<Keyring>,
    ) -> anyhow::Result<Option<String>> {
        let (image, pod) = (container.image.as_deref().unwrap_or_default(), &revision.spec.pod);
        let (is_wasm, registries, config) = (revision.spec.is_wasm(), self.registries(config), &config.deployment);
        if let Some(local) = &self.local
            && (is_wasm || container.image_pull_policy.as_deref() != Some("Always"))
            && let Some(pinned) = with_timeout(config, local.resolve(image, is_wasm)).await?
        {
            return Ok(Some(pinned));
        }
        let reference = match image.parse() {
            Ok(Source::Hello) => return Ok(None),
            Ok(Source::File { .. }) => anyhow::bail!("only `ebb up` reads files; push the component to a registry"),
            _ => ebb_api::image::parse(image)?,
        };
        if reference.digest().is_some() {
            return Ok(Some(ebb_api::image::qualify(image)));
        }
        if is_skipped(&reference, config) {
            return Ok(None);
        }
        let namespace = revision.namespace().unwrap_or_default();
        let secrets = || self.keyring(&namespace, pod, config);
        let logins = keyring.get_or_try_init(secrets).await?.logins(&reference);
        let lookup = async {
            match is_wasm {
                true => registries.component_digest(&reference, &logins).await,
                false => registries.digest(&reference, &logins).await,
            }
        };
        let unreachable = |_| Err(Failure::Unreachable(timeout_message(config)).into());
        let digest = timeout(config.digest_timeout, lookup).await.unwrap_or_else(unreachable);
        Ok(Some(pinned_name(&reference, &digest.with_context(|| describe_lookup(&reference, pod, &logins))?)))
    }

    async fn keyring(&self, namespace: &str, pod: &PodSpec, config: &Deployment) -> anyhow::Result<Keyring> {
        match timeout(config.digest_timeout, Keyring::of_pod(&self.client, namespace, pod)).await {
            Ok(Ok(keyring)) => Ok(keyring),
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 400 | 403) => {
                anyhow::bail!("cannot read the pull secrets: {}", status.message)
            }
            Ok(Err(error)) => Err(Failure::SecretsUnavailable(error.to_string()).into()),
            Err(_) => Err(Failure::SecretsUnavailable(timeout_message(config)).into()),
        }
    }
}

/// An image by its digest, as a revision's status names it.
pub fn pinned_name(image: &Reference, digest: &str) -> String {
    format!("{}/{}@{digest}", image.resolve_registry(), image.repository())
}

fn is_skipped(image: &Reference, config: &Deployment) -> bool {
    config
        .unresolved_registries
        .iter()
        .any(|skipped| [image.registry(), image.resolve_registry()].contains(&skipped.as_str()))
}

async fn with_timeout<T>(config: &Deployment, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    timeout(config.digest_timeout, work).await.map_err(|_| anyhow!(timeout_message(config)))?
}

fn timeout_message(config: &Deployment) -> String {
    format!("no answer within {:?} (digest-resolution-timeout in config-deployment)", config.digest_timeout)
}

/// Says who asked and with which login, since people expect the node to ask, with the node's network and credentials.
fn describe_lookup(image: &Reference, pod: &PodSpec, logins: &Logins) -> String {
    let (registry, account) = (image.resolve_registry(), service_account(pod));
    let proxy = format!("https://{registry}").parse().ok().and_then(|url| Matcher::from_env().intercept(&url));
    let through = proxy.map(|proxy| format!(" through the proxy {}", proxy.uri())).unwrap_or_default();
    format!("ebb's controller asked {registry}{through} for the service account {account:?}, with {logins}")
}
