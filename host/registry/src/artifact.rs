//! Pulls a component that is stored as an OCI artifact.

use anyhow::{Context, bail, ensure};
use ebb_api::wasm::MAX_COMPONENT_BYTES;
use oci_spec::{distribution::Reference, image::Descriptor};
use serde::Deserialize;

use crate::{
    Logins, Registries,
    client::{MAX_RESPONSE_BYTES, Session},
    digest,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    layers: Vec<Descriptor>,
}

/// A component that a registry has.
pub struct Artifact {
    session: Session,
    layer: Descriptor,
}

impl Artifact {
    /// The digest of the component, which differs from that of its manifest.
    pub fn digest(&self) -> String {
        self.layer.digest().to_string()
    }

    pub fn size(&self) -> u64 {
        self.layer.size()
    }

    pub async fn component(&self) -> anyhow::Result<Vec<u8>> {
        let limit = usize::try_from(self.size()).unwrap_or(usize::MAX).min(MAX_COMPONENT_BYTES);
        let bytes = self.session.get(&format!("blobs/{}", self.digest()), limit.max(1 << 20)).await?;
        ensure!(digest(&bytes) == self.digest(), "the component does not match its digest");
        Ok(bytes)
    }
}

impl Registries {
    pub async fn artifact(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Artifact> {
        let session = self.open(image, logins).await?;
        Ok(Artifact { layer: layer(&session, image).await?, session })
    }

    pub async fn component(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Vec<u8>> {
        self.artifact(image, logins).await?.component().await
    }

    /// As [`Self::digest`], and refuses an image that is no component.
    pub async fn component_digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        self.artifact(image, logins).await?.session.digest().await
    }
}

async fn layer(session: &Session, image: &Reference) -> anyhow::Result<Descriptor> {
    let manifest = session.get(&session.manifest, MAX_RESPONSE_BYTES).await?;
    let matches_digest = image.digest().is_none_or(|stated| stated == digest(&manifest));
    ensure!(matches_digest, "the manifest does not match its digest");
    let Manifest { mut layers } = serde_json::from_slice(&manifest).ok().context("the manifest is malformed")?;
    // `application/wasm` by the CNCF's layout, and `application/vnd.wasm.content.layer.v1+wasm` from older tools.
    layers.retain(|layer| layer.media_type().to_string().ends_with("wasm"));
    match <[_; 1]>::try_from(layers) {
        Ok([layer]) => Ok(layer),
        Err(_) => bail!(
            "it is not a Wasm artifact, which has one layer of type application/wasm; push the component with \
             `ebb plugin push` or `wkg oci push`. A Service runs a container only without runtimeClassName: wasm"
        ),
    }
}
