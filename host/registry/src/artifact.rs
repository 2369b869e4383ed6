//! Pulls a component that is stored as an OCI artifact.

use anyhow::{Context, bail, ensure};
use ebb_api::wasm::MAX_COMPONENT_BYTES;
use oci_spec::{distribution::Reference, image::Descriptor};
use serde::Deserialize;

use crate::{
    Logins, Registries,
    client::{MAX_ANSWER_BYTES, Session},
    sha256,
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manifest {
    layers: Vec<Descriptor>,
}

impl Registries {
    pub async fn component(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Vec<u8>> {
        let session = self.open(image, logins).await?;
        let layer = layer(&session, image).await?;
        let bytes = session.get(&format!("blobs/{}", layer.digest()), MAX_COMPONENT_BYTES).await?;
        ensure!(sha256(&bytes) == layer.digest().digest(), "the component does not match its digest");
        Ok(bytes)
    }

    /// As [`Self::digest`], and refuses an image that is no component.
    pub async fn component_digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        let session = self.open(image, logins).await?;
        layer(&session, image).await?;
        session.digest().await
    }
}

async fn layer(session: &Session, image: &Reference) -> anyhow::Result<Descriptor> {
    let manifest = session.get(&session.manifest, MAX_ANSWER_BYTES).await?;
    let is_genuine = image.digest().is_none_or(|digest| digest == format!("sha256:{}", sha256(&manifest)));
    ensure!(is_genuine, "the manifest does not match its digest");
    let Manifest { mut layers } = serde_json::from_slice(&manifest).ok().context("the manifest is malformed")?;
    // `application/wasm` by the CNCF's layout, and `application/vnd.wasm.content.layer.v1+wasm` from older tools.
    layers.retain(|layer| layer.media_type().to_string().ends_with("wasm"));
    match <[_; 1]>::try_from(layers) {
        Ok([layer]) => Ok(layer),
        Err(_) => bail!(
            "it is not a Wasm artifact, which has one layer of type application/wasm; push the component with \
             `wkg oci push`, or remove runtimeClassName"
        ),
    }
}
