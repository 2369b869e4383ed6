//! The two formats in which cosign writes a signature, and what a signature says about a manifest.

use ebb_api::config::PublicKey;
use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The predicate of `cosign sign`. A statement with any other is an attestation, such as an SBOM.
pub const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const IN_TOTO: &str = "application/vnd.in-toto+json";
const SIMPLE_SIGNING: &str = "cosign container image signature";

/// Not verified yet.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signature {
    format: Format,
    payload: ByteString,
    signature: ByteString,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Format {
    /// An in-toto statement in a DSSE envelope, from a Sigstore bundle. The default of cosign 3.
    Statement,
    /// The default of cosign 2.
    SimpleSigning,
}

/// Why something that is attached to an artifact does not count as its signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Ignored {
    #[error("an attestation, which is not a signature")]
    Attestation,
    #[error("a signature of another artifact")]
    OtherArtifact,
    #[error("a signature that is malformed or incomplete")]
    Malformed,
    #[error("an attachment that is too large for a signature")]
    TooLarge,
    #[error("more attachments than ebb reads")]
    TooMany,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    dsse_envelope: Envelope,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: ByteString,
    payload_type: String,
    /// A bundle has exactly one.
    signatures: [EnvelopeSignature; 1],
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: ByteString,
}

impl Signature {
    /// Leaves out the bundle's certificates and entries of transparency logs, since the key alone is trusted.
    pub fn from_bundle(json: &[u8]) -> Result<Self, Ignored> {
        let bundle: Bundle = serde_json::from_slice(json).map_err(|_| Ignored::Malformed)?;
        let Envelope { payload, payload_type, signatures: [EnvelopeSignature { sig }] } = bundle.dsse_envelope;
        match payload_type == IN_TOTO {
            true => Ok(Self { format: Format::Statement, payload, signature: sig }),
            false => Err(Ignored::Attestation),
        }
    }

    pub fn from_simple_signing(payload: Vec<u8>, base64: &str) -> Result<Self, Ignored> {
        let signature = serde_json::from_value(base64.into()).map_err(|_| Ignored::Malformed)?;
        Ok(Self { format: Format::SimpleSigning, payload: ByteString(payload), signature })
    }

    /// Checks that the payload says that the manifest with this digest is signed. As in cosign, the repository that
    /// the payload names does not matter, so an artifact can be copied with its signatures.
    pub fn check_claim(&self, digest: &str) -> Result<(), Ignored> {
        let payload: Value = serde_json::from_slice(&self.payload.0).map_err(|_| Ignored::Malformed)?;
        let names_manifest = match self.format {
            Format::Statement if payload["predicateType"] != SIGN_PREDICATE => return Err(Ignored::Attestation),
            Format::Statement => {
                let mut subjects = payload["subject"].as_array().into_iter().flatten();
                let is_named = |hex| subjects.any(|subject| subject["digest"]["sha256"] == hex);
                digest.strip_prefix("sha256:").is_some_and(is_named)
            }
            Format::SimpleSigning if payload["critical"]["type"] != SIMPLE_SIGNING => return Err(Ignored::Malformed),
            Format::SimpleSigning => payload["critical"]["image"]["docker-manifest-digest"] == digest,
        };
        names_manifest.then_some(()).ok_or(Ignored::OtherArtifact)
    }

    pub fn is_by(&self, key: &PublicKey) -> bool {
        let payload = &self.payload.0;
        let prefix = match self.format {
            Format::Statement => format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()),
            Format::SimpleSigning => String::new(),
        };
        key.has_signed(&[prefix.as_bytes(), payload].concat(), &self.signature.0)
    }
}
