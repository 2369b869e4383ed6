//! Pulls a component that is stored as an OCI artifact.

use anyhow::{Context, bail, ensure};
use ebb_api::wasm::MAX_COMPONENT_BYTES;
use oci_spec::{distribution::Reference, image::Descriptor};
use serde::Deserialize;

use crate::{Logins, Registries, digest, image::RemoteImage};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    layers: Vec<Descriptor>,
}

/// A component that a registry has.
pub struct Artifact {
    image: RemoteImage,
    manifest_digest: String,
    layer: Descriptor,
}

impl Artifact {
    async fn read(image: RemoteImage, reference: &Reference) -> anyhow::Result<Self> {
        let manifest = image.manifest().await?;
        let actual = digest(&manifest);
        ensure!(reference.digest().is_none_or(|named| named == actual), "the manifest does not match its digest");
        Ok(Self { layer: layer(&manifest)?, manifest_digest: image.stated_digest.clone().unwrap_or(actual), image })
    }

    /// The digest of the component, which differs from that of its manifest.
    pub fn digest(&self) -> String {
        self.layer.digest().to_string()
    }

    pub fn manifest_digest(&self) -> &str {
        &self.manifest_digest
    }

    pub fn size(&self) -> u64 {
        self.layer.size()
    }

    pub async fn component(&self) -> anyhow::Result<Vec<u8>> {
        let limit = usize::try_from(self.size()).unwrap_or(usize::MAX).min(MAX_COMPONENT_BYTES);
        let bytes = self.image.get(&format!("blobs/{}", self.digest()), limit.max(1 << 20)).await?;
        ensure!(digest(&bytes) == self.digest(), "the component does not match its digest");
        Ok(bytes)
    }
}

impl Registries {
    pub async fn artifact(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Artifact> {
        Artifact::read(self.find(image, logins).await?, image).await
    }

    /// `None` if the manifest still has the digest `seen`. That takes only a HEAD, which spends no pull quota.
    pub async fn changed_artifact(
        &self,
        image: &Reference,
        logins: &Logins,
        seen: Option<&str>,
    ) -> anyhow::Result<Option<Artifact>> {
        let found = self.find(image, logins).await?;
        if seen.is_some() && found.stated_digest.as_deref() == seen {
            return Ok(None);
        }
        Ok(Some(Artifact::read(found, image).await?).filter(|artifact| Some(artifact.manifest_digest()) != seen))
    }

    pub async fn component(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Vec<u8>> {
        self.artifact(image, logins).await?.component().await
    }

    /// As [`Self::digest`], and refuses an image that is no component.
    pub async fn component_digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        Ok(self.artifact(image, logins).await?.manifest_digest)
    }
}

fn layer(manifest: &[u8]) -> anyhow::Result<Descriptor> {
    let Manifest { mut layers } = serde_json::from_slice(manifest).ok().context("the manifest is malformed")?;
    // `application/wasm` by the CNCF's layout, and `application/vnd.wasm.content.layer.v1+wasm` from older tools.
    layers.retain(|layer| layer.media_type().to_string().ends_with("wasm"));
    match <[_; 1]>::try_from(layers) {
        Ok([layer]) => Ok(layer),
        Err(_) => bail!(
            "it is not a Wasm artifact, which has one layer of type application/wasm; push the component with \
             `ebb push`, or `ebb plugin push` for a plugin. A Service runs a container only without runtimeClassName: wasm"
        ),
    }
}
