//! Fetches components. A copy of each is kept in the data directory, so that a Revision outlives its file or registry.

use std::{
    collections::HashSet,
    fs,
    io::{Read, Write},
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::{
    serving::Revision,
    wasm::{MAX_COMPONENT_BYTES, Source},
};
use ebb_kube::Key;
use ebb_net::client::Guard;
use ebb_registry::{Keyring, Registries, sha256};
use ebb_runner::{Component, HELLO, Priority, Runtime, RuntimeOptions, Urgency};
use kube::{Api, Client};
use tokio::{sync::OnceCell, task::spawn_blocking};

use crate::{
    data_dir::{COMPILED, COMPONENTS, DataDir},
    host_dir::TEMPORARY_PREFIX,
};

/// A newer copy may belong to a Revision whose status does not name it yet.
const MIN_PRUNE_AGE: Duration = Duration::from_secs(3600);

/// A pulled component has its checksum in a second file, because an image's digest is that of its manifest.
const CHECKSUM_SUFFIX: &str = ".sha256";

pub struct ComponentStore {
    client: Client,
    data_dir: Arc<DataDir>,
    runtime: OnceCell<Arc<Runtime>>,
}

impl ComponentStore {
    pub fn new(client: Client, data_dir: Arc<DataDir>) -> Self {
        Self { client, data_dir, runtime: OnceCell::new() }
    }

    /// If `image` names a file, copies the file and returns the image with its digest. `None` for any other source.
    pub async fn pin(&self, image: &str) -> anyhow::Result<Option<String>> {
        let Ok(Source::File { path, sha256: expected }) = image.parse() else { return Ok(None) };
        let (data_dir, image) = (self.data_dir.clone(), image.to_owned());
        let copy = move || {
            if expected.as_ref().is_some_and(|digest| read_copy(&data_dir, digest, Some(digest.clone())).is_some()) {
                return Ok(Some(image));
            }
            let bytes = read_component(&path)?;
            let digest = sha256(&bytes);
            ensure!(
                expected.is_none_or(|expected| expected == digest),
                "the file has changed; apply the Service again"
            );
            write_copy(&data_dir, &digest, &bytes)?;
            Ok(Some(format!("file://{}@sha256:{digest}", path.display())))
        };
        spawn_blocking(copy).await?
    }

    /// `keyring` is awaited only for a pull.
    pub async fn fetch(
        &self,
        image: &str,
        keyring: impl Future<Output = anyhow::Result<Keyring>>,
    ) -> anyhow::Result<Vec<u8>> {
        let pinned = self.pin(image).await?;
        let image = pinned.as_deref().unwrap_or(image);
        if let Some(digest) = digest_of(image).map(str::to_owned) {
            let (data_dir, is_file) = (self.data_dir.clone(), pinned.is_some());
            let read = move || {
                let checksum_file = Path::new(COMPONENTS).join(format!("{digest}{CHECKSUM_SUFFIX}"));
                let checksum = if is_file { Some(digest.clone()) } else { data_dir.read_to_string(checksum_file).ok() };
                read_copy(&data_dir, &digest, checksum)
            };
            if let Some(bytes) = spawn_blocking(read).await? {
                return Ok(bytes);
            }
        }
        let reference = match image.parse().map_err(|expected| anyhow!("expected {expected}"))? {
            Source::Registry(reference) => reference,
            Source::Hello => return Ok(HELLO.into()),
            Source::File { .. } => {
                bail!("its copy in {} cannot be read", self.data_dir.path().join(COMPONENTS).display())
            }
        };
        let logins = keyring.await?.logins(&reference);
        let allowed =
            ebb_kube::config_map::read(&self.client, "config-network").await?.network.allowed_lookup_addresses;
        let registries = Registries::guarded(Guard { allowed, allows_loopback: true, requires_https: false });
        let bytes = registries.component(&reference, &logins).await?;
        let Some(digest) = digest_of(image).map(str::to_owned) else { return Ok(bytes) };
        let data_dir = self.data_dir.clone();
        let copy = move || {
            write_copy(&data_dir, &format!("{digest}{CHECKSUM_SUFFIX}"), sha256(&bytes).as_bytes())?;
            write_copy(&data_dir, &digest, &bytes).map(|()| bytes)
        };
        spawn_blocking(copy).await?
    }

    /// Pulls a Revision's component if there is no copy of it. A runner that finds the compiled code pulls nothing.
    pub async fn ensure_copy(&self, key: &Key, image: &str) -> anyhow::Result<()> {
        if digest_of(image).is_none_or(|digest| self.data_dir.exists(Path::new(COMPONENTS).join(digest))) {
            return Ok(());
        }
        let keyring = async {
            let revision = Api::<Revision>::namespaced(self.client.clone(), &key.namespace).get(&key.name).await?;
            Ok(Keyring::of_pod(&self.client, &key.namespace, &revision.spec.pod).await?)
        };
        self.fetch(image, keyring).await.map(drop)
    }

    /// Every runner and every pod has the same one. It starts with the first component.
    pub async fn runtime(&self) -> anyhow::Result<&Arc<Runtime>> {
        let code_directory = Some(self.data_dir.cache_dir(COMPILED));
        self.runtime.get_or_try_init(async || Runtime::new(RuntimeOptions { code_directory, memory_bytes: None })).await
    }

    pub async fn load(&self, bytes: Vec<u8>) -> anyhow::Result<Component> {
        let (runtime, source) = (self.runtime().await?, format!("@sha256:{}", sha256(&bytes)));
        match runtime.find(&source).await {
            Some(component) => Ok(component),
            None => Ok(runtime.compile(&source, bytes, &Priority::new(Urgency::Wanted)).await?),
        }
    }

    /// Removes the copies that no Revision uses.
    pub async fn prune(&self) -> anyhow::Result<()> {
        let files = self.data_dir.read_dir(COMPONENTS)?;
        let revisions = Api::<Revision>::all(self.client.clone()).list(&Default::default()).await?;
        let statuses = revisions.iter().flat_map(|revision| &revision.status);
        let pinned = statuses.flat_map(|status| &status.container_statuses).map(|container| &container.image_digest);
        let requested =
            revisions.iter().flat_map(|revision| &revision.spec.pod.containers).map(|container| &container.image);
        let used: HashSet<_> = pinned.chain(requested).flatten().filter_map(|image| digest_of(image)).collect();
        for file in files {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            let name = name.trim_end_matches(CHECKSUM_SUFFIX);
            if (is_digest(name) || name.starts_with(TEMPORARY_PREFIX))
                && !used.contains(name)
                && file.metadata()?.modified()?.into_std().elapsed()? > MIN_PRUNE_AGE
            {
                file.remove_file()?;
            }
        }
        Ok(())
    }
}

fn digest_of(image: &str) -> Option<&str> {
    let (_, digest) = image.rsplit_once("@sha256:")?;
    is_digest(digest).then_some(digest)
}

fn is_digest(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The user names a file anywhere on this machine, so no directory confines `path`.
fn read_component(path: &Path) -> anyhow::Result<Vec<u8>> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = fs::metadata(path).with_context(unreadable)?;
    ensure!(file.is_file(), "{} is not a file", path.display());
    ensure!(file.len() <= MAX_COMPONENT_BYTES as u64, "the file is over {} MiB", MAX_COMPONENT_BYTES >> 20);
    let mut bytes = Vec::new();
    fs::File::open(path).and_then(|opened| opened.take(file.len()).read_to_end(&mut bytes)).with_context(unreadable)?;
    Ok(bytes)
}

/// `None` if the copy is missing or damaged, so that the source is read again.
fn read_copy(data_dir: &DataDir, digest: &str, checksum: Option<String>) -> Option<Vec<u8>> {
    let bytes = data_dir.read(Path::new(COMPONENTS).join(digest)).ok()?;
    checksum.is_none_or(|checksum| sha256(&bytes) == checksum).then_some(bytes)
}

fn write_copy(data_dir: &DataDir, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
    let written = data_dir.ensure_subdir(COMPONENTS, 0o755).and_then(|copies| {
        copies.replace(name, 0o600, |file| file.write_all(bytes).and_then(|()| file.sync_all()))?;
        copies.sync()
    });
    written.with_context(|| format!("cannot keep a copy in {}", data_dir.path().join(COMPONENTS).display()))
}
