//! Reads a Plugin's component from a registry, a ConfigMap or a file, if the operator's keys allow it.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, anyhow, ensure};
use ebb_api::{SYSTEM_NAMESPACE, config::PluginKeys, plugin::Source};
use ebb_kube::{Cluster, Key};
use ebb_registry::{Keyring, Provenance, Refusal, Registries};
use ebb_sandbox::{Error, MAX_COMPONENT_BYTES};
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, ResourceExt};
use tokio::{fs, time::timeout};

use crate::approval::Approval;

const PULL_TIMEOUT: Duration = Duration::from_secs(300);
/// For as long as this, a registry that is slow can keep a plugin in use whose key has been removed.
const RECHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Sources {
    cluster: Arc<Cluster>,
    registries: Registries,
}

/// Tells cheaply whether a source still holds what it did.
#[derive(PartialEq)]
pub enum SourceVersion {
    /// The digests of an artifact's manifest and of its component.
    Artifact { manifest: String, component: String },
    /// The resource version.
    ConfigMap(Option<String>),
    /// The time of the last change, and the size.
    File(SystemTime, u64),
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub source: &'a Source,
    pub keys: &'a PluginKeys,
    /// What the source held when it was last read.
    pub seen: Option<&'a SourceVersion>,
    /// The digest of the component in use.
    pub in_use: Option<&'a str>,
    /// Whether `spec.digest` is set.
    pub is_pinned: bool,
}

pub struct Component {
    pub version: SourceVersion,
    pub bytes: Vec<u8>,
    pub approval: Approval,
}

/// How often to look for a new component.
pub fn poll_interval(source: &Source) -> Duration {
    Duration::from_secs(if source.file.is_some() { 1 } else { 60 })
}

impl Sources {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self { cluster, registries: Registries::unrestricted() }
    }

    /// `None` if the source is as it was at `seen`. The error is a [`Refusal`] if the keys do not allow the component.
    ///
    /// `last` remembers the artifact, so that waiting for its signature spends no pull quota. `cached` reads the
    /// component in use from disk.
    pub async fn read(
        &self,
        request: Request<'_>,
        last: &mut Option<Provenance>,
        cached: impl Future<Output = Option<Vec<u8>>>,
    ) -> anyhow::Result<Option<Component>> {
        if request.source.config_map.is_some() || request.source.file.is_some() {
            let cause =
                "a ConfigMap or a file has no signature; push the component with `ebb plugin push`, and sign it";
            let approval = Approval::unsigned(request.keys, cause)?;
            let found = self.read_local(request.source, request.seen).await?;
            return Ok(found.map(|(version, bytes)| Component { version, bytes, approval }));
        }
        let image =
            request.source.image.as_deref().context("spec.source must have one of image, configMap and file")?;
        let pulled = timeout(PULL_TIMEOUT, self.pull(image, request, last, cached)).await;
        match pulled.unwrap_or_else(|_| Err(anyhow!("the registry took over {PULL_TIMEOUT:?}"))) {
            Err(error) if !error.is::<Refusal>() => Err(error.context(format!("cannot pull {image}"))),
            pulled => pulled,
        }
    }

    /// For a component that ebb has already. If the signatures that came with it are not enough, its registry is asked
    /// for newer ones. The error is a [`Refusal`] unless the registry has left the question open.
    pub async fn approve_kept(
        &self,
        source: Option<&Source>,
        keys: &PluginKeys,
        component: &str,
        provenance: Option<Provenance>,
    ) -> anyhow::Result<Approval> {
        let mut provenance = match (Approval::new(keys, component, provenance.clone()), provenance, keys) {
            (Err(_), Some(provenance), PluginKeys::Named(_)) => provenance,
            (outcome, ..) => return Ok(outcome?),
        };
        let look_up = async {
            let keyring = self.keyring(source.unwrap_or(&Source::default())).await?;
            let logins = keyring.logins(&ebb_api::image::parse(&provenance.image)?);
            self.registries.look_up_signatures(&mut provenance, &logins).await
        };
        let outcome = timeout(RECHECK_TIMEOUT, look_up).await;
        outcome.unwrap_or_else(|_| Err(anyhow!("the registry took over {RECHECK_TIMEOUT:?}"))).with_context(|| {
            format!("ebb has no signature of {} by a named key, and cannot look for one", provenance.image)
        })?;
        Ok(Approval::new(keys, component, Some(provenance))?)
    }

    async fn read_local(
        &self,
        source: &Source,
        seen: Option<&SourceVersion>,
    ) -> anyhow::Result<Option<(SourceVersion, Vec<u8>)>> {
        let is_new = |version: &SourceVersion| seen != Some(version);
        if let Some(entry) = &source.config_map {
            let map = self.cluster.config_maps.get(&Key::new(SYSTEM_NAMESPACE, &entry.name));
            let found = map.as_ref().and_then(|map| Some((map, map.binary_data.as_ref()?.get(&entry.key)?)));
            let (map, bytes) = found.with_context(|| {
                format!(
                    "there is no ConfigMap {:?} in {SYSTEM_NAMESPACE} with {:?} in its binaryData",
                    entry.name, entry.key
                )
            })?;
            return Ok(Some(SourceVersion::ConfigMap(map.resource_version()))
                .filter(is_new)
                .map(|version| (version, bytes.0.clone())));
        }
        let path = source.file.as_deref().unwrap_or_default();
        ensure!(
            self.cluster.environment.capabilities.reads_local_files,
            "only `ebb up` reads files; push the component with `ebb plugin push`"
        );
        let read = async {
            let file = fs::metadata(path).await?;
            ensure!(file.is_file(), "it is not a file");
            ensure!(file.len() <= MAX_COMPONENT_BYTES as u64, Error::TooLarge);
            let version = SourceVersion::File(file.modified()?, file.len());
            Ok(if is_new(&version) { Some((version, fs::read(path).await?)) } else { None })
        };
        read.await.with_context(|| format!("cannot read {path}"))
    }

    async fn pull(
        &self,
        image: &str,
        Request { source, keys, seen, in_use, is_pinned }: Request<'_>,
        last: &mut Option<Provenance>,
        cached: impl Future<Output = Option<Vec<u8>>>,
    ) -> anyhow::Result<Option<Component>> {
        let reference = ebb_api::image::parse(image)?;
        let (seen_manifest, is_in_use) = match seen {
            Some(SourceVersion::Artifact { manifest, component }) => (Some(&**manifest), Some(&**component) == in_use),
            _ => (None, false),
        };
        // What is pinned cannot change, so the registry is not asked again.
        if (is_pinned || reference.digest().is_some()) && is_in_use {
            return Ok(None);
        }
        let logins = self.keyring(source).await?.logins(&reference);
        let changed = self.registries.changed_artifact(&reference, &logins, seen_manifest, last.as_ref()).await?;
        let Some(mut artifact) = changed else { return Ok(None) };
        ensure!(artifact.size() <= MAX_COMPONENT_BYTES as u64, Error::TooLarge);
        let looked_up = if keys.require_signature() { artifact.look_up_signatures().await } else { Ok(()) };
        *last = Some(artifact.provenance().clone());
        looked_up?;
        // Before the download, so that nothing unsigned reaches the compiler.
        let approval = Approval::new(keys, &artifact.digest(), last.clone())?;
        let version =
            SourceVersion::Artifact { manifest: artifact.manifest_digest().into(), component: artifact.digest() };
        let cached = if in_use == Some(&artifact.digest()) { cached.await } else { None };
        let bytes = match cached {
            Some(bytes) => bytes,
            None => artifact.component().await?,
        };
        Ok(Some(Component { version, bytes, approval }))
    }

    async fn keyring(&self, source: &Source) -> kube::Result<Keyring> {
        let secrets = Api::<Secret>::namespaced(self.cluster.client.clone(), SYSTEM_NAMESPACE);
        let mut keyring = Keyring::default();
        for secret in &source.pull_secrets {
            keyring.add(&secret.name, secrets.get_opt(&secret.name).await?.as_ref());
        }
        Ok(keyring)
    }
}
