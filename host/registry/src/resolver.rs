//! Turns image tags into digests, so that every pod of a revision runs the same code.

use std::sync::Arc;

use anyhow::{Context, anyhow};
use ebb_api::{
    config::Deployment,
    serving::{ContainerStatus, Revision},
    wasm::Source,
};
use futures::future::BoxFuture;
use hyper_util::client::proxy::matcher::Matcher;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::{Client, ResourceExt};
use oci_spec::distribution::Reference;
use tokio::{sync::OnceCell, time::timeout};

use crate::{Keyring, Logins, Registries, service_account};

#[derive(Clone)]
pub struct Digests {
    pub containers: Vec<ContainerStatus>,
    pub init_containers: Vec<ContainerStatus>,
}

/// Images that are on this machine, and need no registry.
pub trait LocalImages: Send + Sync {
    /// The image by its digest, or `None` to ask the registry. The error is for the revision's owner.
    fn resolve<'a>(&'a self, image: &'a str, is_wasm: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>>;
}

pub struct Resolver {
    client: Client,
    local: Option<Arc<dyn LocalImages>>,
    registries: OnceCell<Registries>,
}

impl Resolver {
    pub fn new(client: Client, local: Option<Arc<dyn LocalImages>>) -> Arc<Self> {
        Arc::new(Self { client, local, registries: OnceCell::new() })
    }

    /// The error is for the revision's owner.
    pub async fn resolve(&self, revision: &Revision, config: &Deployment) -> Result<Digests, String> {
        let (pod, keyring) = (&revision.spec.pod, OnceCell::new());
        let resolve = async |image: &str, is_pulled_always: bool| {
            if let Some(local) = &self.local
                && (revision.spec.is_wasm() || !is_pulled_always)
                && let Some(pinned) = in_time(config, local.resolve(image, revision.spec.is_wasm())).await?
            {
                return Ok(Some(pinned));
            }
            let reference: Reference = match image.parse() {
                Ok(Source::Hello) => return Ok(None),
                Ok(Source::File { .. }) => anyhow::bail!("only `ebb up` reads files; push the component to a registry"),
                _ => ebb_api::image::parse(image)?,
            };
            if reference.digest().is_some() {
                return Ok(Some(image.to_owned()));
            }
            if config
                .unresolved_registries
                .iter()
                .any(|skipped| [reference.registry(), reference.resolve_registry()].contains(&&**skipped))
            {
                return Ok(None);
            }
            let namespace = revision.namespace().unwrap_or_default();
            let secrets = || in_time(config, async { Ok(Keyring::of_pod(&self.client, &namespace, pod).await?) });
            let logins = keyring.get_or_try_init(secrets).await?.logins(&reference);
            let registries = self.registries.get_or_try_init(async || Registries::new()).await?;
            let lookup = async {
                match revision.spec.is_wasm() {
                    true => registries.component_digest(&reference, &logins).await,
                    false => registries.digest(&reference, &logins).await,
                }
            };
            let digest = in_time(config, lookup).await.with_context(|| who_asked(&reference, pod, &logins))?;
            anyhow::Ok(Some(format!("{}/{}@{digest}", reference.resolve_registry(), reference.repository())))
        };

        let mut statuses = Vec::new();
        let containers: Vec<&Container> = pod.containers.iter().chain(pod.init_containers.iter().flatten()).collect();
        for container in containers {
            let image = container.image.as_deref().unwrap_or_default();
            let digest = resolve(image, container.image_pull_policy.as_deref() == Some("Always")).await;
            let image_digest = digest.map_err(|error| format!("Unable to fetch image {image:?}: {error:#}"))?;
            statuses.push(ContainerStatus { name: container.name.clone(), image_digest });
        }
        let init_containers = statuses.split_off(pod.containers.len());
        Ok(Digests { containers: statuses, init_containers })
    }
}

async fn in_time<T>(config: &Deployment, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let limit = config.digest_timeout;
    let late = |_| anyhow!("no answer within {limit:?} (digest-resolution-timeout in config-deployment)");
    timeout(limit, work).await.map_err(late)?
}

/// People expect the node to ask, with its own network and credentials.
fn who_asked(image: &Reference, pod: &PodSpec, logins: &Logins) -> String {
    let (registry, account) = (image.resolve_registry(), service_account(pod));
    let proxy = format!("https://{registry}").parse().ok().and_then(|url| Matcher::from_env().intercept(&url));
    let through = proxy.map(|proxy| format!(" through the proxy {}", proxy.uri())).unwrap_or_default();
    format!("ebb's controller asked {registry}{through} for the service account {account:?}, with {logins}")
}
