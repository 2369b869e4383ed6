//! Components by their image. Each is kept in the data directory, so that a Revision outlives its file or registry.

use std::{
    collections::HashSet,
    fs,
    io::{Read, Write},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow, bail, ensure};
use ebb_api::{
    serving::Revision,
    wasm::{MAX_COMPONENT_BYTES, Source},
};
use ebb_registry::{Keyring, Registries, sha256};
use ebb_runner::{Component, HELLO, Runtime};
use k8s_openapi::api::core::v1::PodSpec;
use kube::{Api, Client};
use tokio::{sync::OnceCell, task::spawn_blocking};

/// A copy that is younger may belong to a Revision that does not say so yet.
const PRUNING_AGE: Duration = Duration::from_secs(3600);

/// Ends the name of the file with a pulled component's checksum, since the digest of an image is its manifest's.
const CHECKSUM: &str = ".sha256";

pub struct Components {
    copies: PathBuf,
    cache: PathBuf,
    runtime: OnceCell<Arc<Runtime>>,
}

impl Components {
    pub fn new(data_dir: &Path) -> Self {
        Self { copies: data_dir.join("components"), cache: data_dir.join("cache"), runtime: OnceCell::new() }
    }

    /// Copies a file, and returns its image with the digest. `None` for any other source.
    pub async fn pin(&self, image: &str) -> anyhow::Result<Option<String>> {
        let Ok(Source::File { path, sha256: expected }) = image.parse() else { return Ok(None) };
        let (copies, image) = (self.copies.clone(), image.to_owned());
        let copy = move || {
            if expected.as_ref().is_some_and(|digest| sound_copy(&copies, digest, Some(digest.clone())).is_some()) {
                return Ok(Some(image));
            }
            let bytes = read_component(&path)?;
            let digest = sha256(&bytes);
            ensure!(
                expected.is_none_or(|expected| expected == digest),
                "the file has changed; apply the Service again"
            );
            keep(&copies, &digest, &bytes)?;
            Ok(Some(format!("file://{}@sha256:{digest}", path.display())))
        };
        spawn_blocking(copy).await?
    }

    pub async fn fetch(&self, client: &Client, namespace: &str, pod: &PodSpec, image: &str) -> anyhow::Result<Vec<u8>> {
        let pinned = self.pin(image).await?;
        let image = pinned.as_deref().unwrap_or(image);
        if let Some(digest) = digest_of(image).map(str::to_owned) {
            let checksum = match pinned {
                Some(_) => Some(digest.clone()),
                None => tokio::fs::read_to_string(self.copies.join(format!("{digest}{CHECKSUM}"))).await.ok(),
            };
            let copies = self.copies.clone();
            if let Some(bytes) = spawn_blocking(move || sound_copy(&copies, &digest, checksum)).await? {
                return Ok(bytes);
            }
        }
        let reference = match image.parse().map_err(|expected| anyhow!("expected {expected}"))? {
            Source::Registry(reference) => reference,
            Source::Hello => return Ok(HELLO.into()),
            Source::File { .. } => bail!("its copy in {} cannot be read", self.copies.display()),
        };
        let logins = Keyring::of_pod(client, namespace, pod).await?.logins(&reference);
        let bytes = Registries::new()?.component(&reference, &logins).await?;
        let Some(digest) = digest_of(image).map(str::to_owned) else { return Ok(bytes) };
        let copies = self.copies.clone();
        let copy = move || {
            keep(&copies, &format!("{digest}{CHECKSUM}"), sha256(&bytes).as_bytes())?;
            keep(&copies, &digest, &bytes).map(|()| bytes)
        };
        spawn_blocking(copy).await?
    }

    pub async fn load(&self, bytes: Vec<u8>) -> anyhow::Result<Component> {
        self.runtime.get_or_try_init(async || Runtime::new(Some(&self.cache))).await?.load(bytes).await
    }

    /// Removes the copies that no Revision uses.
    pub async fn prune(&self, client: &Client) -> anyhow::Result<()> {
        let files = fs::read_dir(&self.copies)?;
        let revisions = Api::<Revision>::all(client.clone()).list(&Default::default()).await?;
        let statuses = revisions.iter().flat_map(|revision| &revision.status);
        let pinned = statuses.flat_map(|status| &status.container_statuses).map(|container| &container.image_digest);
        let asked =
            revisions.iter().flat_map(|revision| &revision.spec.pod.containers).map(|container| &container.image);
        let used: HashSet<_> = pinned.chain(asked).flatten().filter_map(|image| digest_of(image)).collect();
        for file in files {
            let file = file?;
            let name = file.file_name().to_string_lossy().into_owned();
            let name = name.trim_end_matches(CHECKSUM);
            if (is_digest(name) || name.starts_with(".tmp"))
                && !used.contains(name)
                && file.metadata()?.modified()?.elapsed()? > PRUNING_AGE
            {
                fs::remove_file(file.path())?;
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
fn sound_copy(copies: &Path, digest: &str, checksum: Option<String>) -> Option<Vec<u8>> {
    fs::read(copies.join(digest)).ok().filter(|bytes| checksum.is_none_or(|checksum| sha256(bytes) == checksum))
}

fn keep(copies: &Path, name: &str, bytes: &[u8]) -> anyhow::Result<()> {
    let write = || {
        fs::create_dir_all(copies)?;
        let mut draft = tempfile::NamedTempFile::new_in(copies)?;
        draft.write_all(bytes)?;
        draft.as_file().sync_all()?;
        draft.persist(copies.join(name))?;
        fs::File::open(copies)?.sync_all()
    };
    write().with_context(|| format!("cannot keep a copy in {}", copies.display()))
}
