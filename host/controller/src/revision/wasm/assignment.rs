//! Makes all that a runner needs to serve a Revision, since a runner may read nothing from the API.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::Arc,
};

use anyhow::{Context, ensure};
use ebb_api::{
    keys,
    serving::{Revision, RevisionStatus},
    status::Condition,
    wasm::{Settings, Source},
};
use ebb_kube::{
    Key,
    dynamic::{Selector, Unavailable, WatchScope},
    sources::{Data, PodSources, SourceKind, environment, volume_files},
};
use ebb_link::runner::{Assignment, Files};
use ebb_registry::service_account;
use k8s_openapi::{
    ByteString,
    api::core::v1::{Container, ServiceAccount},
};
use kube::ResourceExt;
use parking_lot::Mutex;

use super::{
    obstacle::Obstacle,
    sources::{Reader, Reading},
    template,
};
use crate::{context::Reconciliation, revision::variables, runner};

/// For a Revision's variables and files together, and again for the sources that they are from. JSON takes up to 6 bytes
/// for one, and the link takes 16 MiB in a message.
const MAX_BYTES: usize = 2 << 20;

/// A namespace's assignments together have at most one part in this many of the runner's memory. It holds each byte more
/// than three times, outside the components' budget.
const RUNNER_PARTS: u64 = 32;

/// What a variable or a file costs beyond its name and its content.
const ENTRY_BYTES: usize = 8;

/// These configure the process that pulls the component and sends its requests.
const PROCESS_VARIABLES: [&str; 5] = ["SSL_CERT_FILE", "SSL_CERT_DIR", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

const PULL_SECRET_KEYS: [&str; 2] = [".dockerconfigjson", ".dockercfg"];

pub enum Failure {
    Obstacle(Obstacle),
    /// False if the Revision's owner must act, and Unknown if the API has not answered.
    Unresolved(Condition),
}

#[derive(Debug)]
struct TooLarge;

impl fmt::Display for TooLarge {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "its variables and files, or the ConfigMaps and Secrets they are from, are over {} MiB",
            MAX_BYTES >> 20
        )
    }
}

/// Also returns a sentence on a source that has been deleted, and whose last entries the assignment has.
pub async fn build(
    pass: &Reconciliation<'_>,
    reader: &Reader,
    revision: &Revision,
    status: &RevisionStatus,
) -> Result<(Assignment, Option<String>), Failure> {
    let mut container = revision.spec.pod.containers.first().cloned().unwrap_or_default();
    variables::add_to(&mut container, revision, true);
    let pinned = status.container_statuses.first().and_then(|container| container.image_digest.as_ref());
    let image = pinned.or(container.image.as_ref()).map_or("", String::as_str);
    let logins = match image.parse() {
        Ok(Source::Registry(_)) => {
            pull_secret_names(pass, revision).await.map_err(|it| Failure::Obstacle(it.into()))?
        }
        _ => Vec::new(),
    };
    let pod = Resolver { reader, revision, tally: Mutex::default() };
    let resolve = async {
        anyhow::Ok(Assignment {
            revision_uid: revision.uid().unwrap_or_default(),
            revision: revision.name_any(),
            service: revision.labels().get(keys::SERVICE).cloned().unwrap_or_default(),
            settings: Settings::of(&revision.spec, revision.annotations(), image),
            environment: environment(&pod, &container).await?.into_iter().collect(),
            volumes: pod.volumes(&container).await?,
            pull_secrets: pod.pull_secrets(logins).await?,
        })
    };
    let assignment = resolve.await.map_err(failure)?;
    let mut names = assignment.environment.iter().filter(|(_, value)| !value.is_empty()).map(|(name, _)| name);
    let for_process = names.find(|name| PROCESS_VARIABLES.iter().any(|known| known.eq_ignore_ascii_case(name)));
    let isolates_pods = pass.cluster.environment.capabilities.isolates_pods;
    let room = runner::memory_bytes(pass, pod.namespace()) / RUNNER_PARTS;
    if isolates_pods && (pass.links.runners.bytes_besides(revision) + assignment.size()) as u64 > room {
        let cause = format!("with its variables and files, those in the runner would be over {} MiB", room >> 20);
        let advice = "make them smaller, or have the operator raise runner-memory-limit in config-deployment";
        return Err(Failure::Obstacle(Obstacle::new("TooLarge", cause, advice)));
    }
    if let Some(name) = for_process.filter(|_| isolates_pods) {
        let cause = format!("its variable {name} applies to a whole pod");
        return Err(Failure::Obstacle(Obstacle::new("Environment", cause, "remove that variable")));
    }
    Ok((assignment, pod.tally.into_inner().deleted))
}

fn failure(error: anyhow::Error) -> Failure {
    if error.is::<TooLarge>() {
        Failure::Obstacle(Obstacle::new("TooLarge", TooLarge.to_string(), "make them smaller"))
    } else if error.is::<kube::Error>() {
        let message = format!("ebb cannot read the component's configuration: {error:#}.");
        Failure::Unresolved(Condition::waiting("SourcesUnavailable", message))
    } else {
        // The kubelet's reason for the same mistake.
        let message = format!("The component cannot be configured: {error:#}.");
        Failure::Unresolved(Condition::failed("CreateContainerConfigError", message))
    }
}

/// Those of the template, and then those of its service account.
async fn pull_secret_names(pass: &Reconciliation<'_>, revision: &Revision) -> Result<Vec<String>, Unavailable> {
    let (pod, all) = (&revision.spec.pod, WatchScope::of("v1", "ServiceAccount"));
    let name = service_account(pod);
    // On Kubernetes, no other account shares a runner.
    let scope = if name == "default" { WatchScope { fields: "metadata.name=default", ..all } } else { all };
    let found = pass.subscription.list(scope, Selector::Object(Key::of(revision).sibling(name))).await?;
    let inherited = found.first().and_then(|account| account.parse::<ServiceAccount>()?.image_pull_secrets);
    Ok(pod.image_pull_secrets.iter().chain(&inherited).flatten().map(|secret| secret.name.clone()).collect())
}

struct Resolver<'a> {
    reader: &'a Reader,
    revision: &'a Revision,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    bytes: usize,
    sources: HashSet<(SourceKind, String)>,
    source_bytes: usize,
    deleted: Option<String>,
}

impl Resolver<'_> {
    /// A component cannot write, so an `emptyDir` stays empty.
    async fn volumes(&self, container: &Container) -> anyhow::Result<BTreeMap<String, Files>> {
        let mut volumes = BTreeMap::new();
        for mount in container.volume_mounts.iter().flatten() {
            let volume = self.revision.spec.pod.volumes.iter().flatten().find(|volume| volume.name == mount.name);
            let files = async {
                let files = volume_files(self, volume.context("it is mounted, and not declared")?).await?;
                let files = files.into_iter().flatten();
                files.map(|(path, (content, _))| Ok((normalize(&path)?, ByteString(content)))).collect()
            };
            let files: anyhow::Result<Files> = files.await;
            volumes.insert(mount.mount_path.clone(), files.with_context(|| format!("volume {:?}", mount.name))?);
        }
        Ok(volumes)
    }

    async fn pull_secrets(&self, names: Vec<String>) -> anyhow::Result<Vec<(String, Option<Files>)>> {
        let mut secrets = Vec::new();
        for name in names {
            let logins = self.read(SourceKind::Secret, &name, true).await?.map(|data| {
                let entries = data.iter().filter(|(key, _)| PULL_SECRET_KEYS.contains(&key.as_str()));
                Files::from_iter(entries.map(|(key, bytes)| (key.clone(), ByteString(bytes.clone()))))
            });
            self.count(name.len() + logins.iter().flatten().map(|(_, bytes)| bytes.0.len()).sum::<usize>())?;
            secrets.push((name, logins));
        }
        Ok(secrets)
    }
}

impl PodSources for Resolver<'_> {
    fn namespace(&self) -> &str {
        self.revision.metadata.namespace.as_deref().unwrap_or_default()
    }

    async fn read(&self, kind: SourceKind, name: &str, is_optional: bool) -> anyhow::Result<Option<Arc<Data>>> {
        let reading = self.reader.read(kind, name).await?;
        let mut tally = self.tally.lock();
        let data = match reading {
            Reading::Present(data) => data,
            Reading::Deleted(data) if !is_optional => {
                tally.deleted = Some(format!("The {kind:?} {name:?} has been deleted; create it again."));
                data
            }
            Reading::Deleted(_) | Reading::Missing => return Ok(None),
        };
        if tally.sources.insert((kind, name.into())) {
            tally.source_bytes += data.iter().map(|(key, bytes)| key.len() + bytes.len()).sum::<usize>();
        }
        ensure!(tally.source_bytes <= MAX_BYTES, TooLarge);
        Ok(Some(data))
    }

    fn field(&self, path: &str) -> anyhow::Result<String> {
        let value = template::pod_field(self.revision, &self.revision.pod_labels(), path);
        value.with_context(|| format!("a shared pod has no field {path:?}"))
    }

    fn count(&self, bytes: usize) -> anyhow::Result<()> {
        let mut tally = self.tally.lock();
        tally.bytes += bytes + ENTRY_BYTES;
        ensure!(tally.bytes <= MAX_BYTES, TooLarge);
        Ok(())
    }
}

/// Kubernetes checks a file's path when a pod is made, and this one has none.
fn normalize(path: &str) -> anyhow::Result<String> {
    let parts = Vec::from_iter(path.split('/').filter(|part| !matches!(*part, "" | ".")));
    ensure!(
        !path.starts_with('/') && !parts.is_empty() && !parts.contains(&".."),
        "the path {path:?} leaves its volume"
    );
    Ok(parts.join("/"))
}
