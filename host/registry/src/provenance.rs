//! Where a component came from and who signed it, in a form that can be stored and verified again with no registry.

use ebb_api::config::{PLUGIN_KEYS, PluginKeys};
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use crate::{digest, manifest::component_layer, signature_lookup::Signatures};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The artifact, by its digest.
    pub image: String,
    pub(crate) manifest: ByteString,
    /// Empty until they are looked up.
    pub(crate) signatures: Signatures,
}

/// The keys do not allow a component. The text says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl Provenance {
    /// The names of the keys that have signed a manifest whose layer has the digest `component`. There is at least one.
    pub fn signers(&self, component: &str, keys: &PluginKeys) -> Result<Vec<String>, Refusal> {
        let (image, subject) = (&self.image, self.manifest_digest());
        if !component_layer(&self.manifest.0).is_ok_and(|layer| layer.digest().as_ref() == component) {
            return Err(Refusal(format!("the component is not that of {image}")));
        }
        let signatures = Vec::from_iter(self.signatures.found.iter().filter(|one| one.check_claim(&subject).is_ok()));
        let signers = keys.iter().filter(|(_, key)| signatures.iter().any(|signature| signature.is_by(key)));
        let signers = Vec::from_iter(signers.map(|(name, _)| name.clone()));
        if !signers.is_empty() {
            return Ok(signers);
        }
        let names = Vec::from_iter(keys.iter().map(|(name, _)| name.as_str())).join(", ");
        let mut message = match signatures.is_empty() {
            true => format!("{image} is not signed; sign it with cosign and a key of {PLUGIN_KEYS} ({names})"),
            false => format!("{image} is signed, but not by a key of {PLUGIN_KEYS} ({names})"),
        };
        message.extend(self.signatures.ignored.iter().map(|ignored| format!("; it has {ignored}")));
        Err(Refusal(message))
    }

    /// Computed, since what a registry states need not be true.
    pub(crate) fn manifest_digest(&self) -> String {
        digest(&self.manifest.0)
    }
}
