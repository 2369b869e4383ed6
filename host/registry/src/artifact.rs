//! Pulls a component that is stored as an OCI artifact.

use anyhow::{Context, ensure};
use ebb_api::wasm::MAX_COMPONENT_BYTES;
use k8s_openapi::ByteString;
use oci_spec::{distribution::Reference, image::Descriptor};

use crate::{
    Logins, Provenance, Registries, digest, image::RemoteImage, manifest::component_layer, pinned_name,
    signature_lookup::Signatures,
};

/// A component that a registry has.
pub struct Artifact {
    image: RemoteImage,
    manifest_digest: String,
    layer: Descriptor,
    provenance: Provenance,
}

impl Artifact {
    /// What `known` has of this artifact is not read again.
    async fn read(image: RemoteImage, reference: &Reference, known: Option<&Provenance>) -> anyhow::Result<Self> {
        let stated = image.stated_digest.as_ref().map(|digest| pinned_name(reference, digest));
        let provenance = match known.filter(|known| Some(&known.image) == stated.as_ref()) {
            Some(known) => known.clone(),
            None => {
                let manifest = image.manifest().await?;
                let image = pinned_name(reference, &digest(&manifest));
                Provenance { image, manifest: ByteString(manifest), signatures: Signatures::default() }
            }
        };
        let actual = provenance.manifest_digest();
        ensure!(reference.digest().is_none_or(|named| named == actual), "the manifest does not match its digest");
        let (layer, manifest_digest) =
            (component_layer(&provenance.manifest.0)?, image.stated_digest.clone().unwrap_or(actual));
        Ok(Self { image, manifest_digest, layer, provenance })
    }

    pub fn provenance(&self) -> &Provenance {
        &self.provenance
    }

    /// Adds to the provenance the signatures of the manifest that was read, wherever its tag is by now.
    pub async fn look_up_signatures(&mut self) -> anyhow::Result<()> {
        look_up_signatures(&self.image, &mut self.provenance).await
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
        Artifact::read(self.find(image, logins).await?, image, None).await
    }

    /// `None` if the manifest still has the digest `seen`. That takes only a HEAD, which spends no pull quota.
    pub async fn changed_artifact(
        &self,
        image: &Reference,
        logins: &Logins,
        seen: Option<&str>,
        known: Option<&Provenance>,
    ) -> anyhow::Result<Option<Artifact>> {
        let found = self.find(image, logins).await?;
        if seen.is_some() && found.stated_digest.as_deref() == seen {
            return Ok(None);
        }
        Ok(Some(Artifact::read(found, image, known).await?).filter(|artifact| Some(artifact.manifest_digest()) != seen))
    }

    /// Replaces the signatures with those that the registry has now. An artifact that it has deleted has none.
    pub async fn look_up_signatures(&self, provenance: &mut Provenance, logins: &Logins) -> anyhow::Result<()> {
        match self.find_if_present(&ebb_api::image::parse(&provenance.image)?, logins).await? {
            Some(image) => look_up_signatures(&image, provenance).await?,
            None => provenance.signatures = Signatures::default(),
        }
        Ok(())
    }

    pub async fn component(&self, image: &Reference, logins: &Logins) -> anyhow::Result<Vec<u8>> {
        self.artifact(image, logins).await?.component().await
    }

    /// As [`Self::digest`], and refuses an image that is no component.
    pub async fn component_digest(&self, image: &Reference, logins: &Logins) -> anyhow::Result<String> {
        Ok(self.artifact(image, logins).await?.manifest_digest)
    }
}

async fn look_up_signatures(image: &RemoteImage, provenance: &mut Provenance) -> anyhow::Result<()> {
    let signatures = provenance.signatures.refreshed(image, &provenance.manifest_digest()).await;
    provenance.signatures = signatures.context("cannot read its signatures")?;
    Ok(())
}
