//! Reads from an image's configuration how its container is started and stopped.

use anyhow::{Context, ensure};
use ebb_api::standby::Entrypoint;
use futures::future::try_join_all;
use oci_spec::{
    distribution::Reference,
    image::{Arch, Descriptor, Os},
};
use serde::{Deserialize, de::DeserializeOwned};

use crate::{Logins, Registries, digest, image::RemoteImage, transport::MAX_RESPONSE_BYTES};

/// Those on which ebb's helper runs, with room for their variants.
const ARCHITECTURES: [Arch; 2] = [Arch::Amd64, Arch::ARM64];
const MAX_PLATFORMS: usize = 8;

/// It is stored in the Revision's status.
const MAX_ENTRYPOINT_BYTES: usize = 32 << 10;

/// An image's manifest, or an index of several.
#[derive(Deserialize)]
struct Manifest {
    config: Option<Descriptor>,
    manifests: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Configuration {
    config: Option<Execution>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Execution {
    entrypoint: Option<Vec<String>>,
    cmd: Option<Vec<String>>,
    stop_signal: Option<String>,
}

impl Registries {
    /// `image` must name its digest. A pod may run on any node, so every platform must have the same entry point.
    pub async fn entrypoint(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Entrypoint> {
        let (found, pinned) = (self.find(image, logins).await?, image.digest().context("it has no digest")?);
        let manifest: Manifest = read(&found, "manifests", pinned).await?;
        let Some(mut platforms) = manifest.manifests else { return of_manifest(&found, manifest.config).await };
        platforms.retain(|manifest| {
            manifest
                .platform()
                .as_ref()
                .is_none_or(|it| *it.os() == Os::Linux && ARCHITECTURES.contains(it.architecture()))
        });
        ensure!(platforms.len() <= MAX_PLATFORMS, "it has over {MAX_PLATFORMS} platforms for amd64 and arm64");
        let of_platform = async |platform: &Descriptor| {
            let manifest: Manifest = read(&found, "manifests", platform.digest().as_ref()).await?;
            of_manifest(&found, manifest.config).await
        };
        let mut entrypoints = try_join_all(Vec::from_iter(platforms.iter().map(of_platform))).await?;
        entrypoints.dedup();
        ensure!(entrypoints.len() < 2, "its platforms have different entry points");
        entrypoints.pop().context("it has no platform for Linux on amd64 or arm64")
    }
}

async fn of_manifest(image: &RemoteImage, config: Option<Descriptor>) -> anyhow::Result<Entrypoint> {
    let config = config.context("its manifest names no configuration")?;
    let configuration: Configuration = read(image, "blobs", config.digest().as_ref()).await?;
    let Execution { entrypoint, cmd, stop_signal } = configuration.config.unwrap_or_default();
    let entrypoint = Entrypoint { command: entrypoint.unwrap_or_default(), args: cmd.unwrap_or_default(), stop_signal };
    ensure!(serde_json::to_vec(&entrypoint)?.len() <= MAX_ENTRYPOINT_BYTES, "its entry point is over 32 KiB");
    Ok(entrypoint)
}

async fn read<T: DeserializeOwned>(image: &RemoteImage, kind: &str, expected: &str) -> anyhow::Result<T> {
    let bytes = image.get(&format!("{kind}/{expected}"), MAX_RESPONSE_BYTES).await?;
    ensure!(digest(&bytes) == expected, "{expected} does not match its digest");
    serde_json::from_slice(&bytes).with_context(|| format!("{expected} is malformed"))
}
