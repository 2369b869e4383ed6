//! The key that authenticates links, and the credentials that are derived from it.

use ring::{
    hmac,
    rand::{SecureRandom, SystemRandom},
};
use serde::{Deserialize, Serialize};

use crate::Error;

/// The Kubernetes Secret in ebb's namespace that holds the root [`Secret`], and the name of the entry.
pub const SECRET_NAME: &str = "ebb-link";
pub const SECRET_ENTRY: &str = "key";

/// The root secret, which controllers and proxies hold, or one revision's credential.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Secret(pub String);

impl Secret {
    pub fn generate() -> Result<Self, Error> {
        random_hex().map(Self)
    }

    /// The credential for the helpers of one revision. It is valid for no other revision, and not for a proxy.
    pub fn for_revision(&self, uid: &str) -> Self {
        Self(self.sign(&format!("revision {uid}")))
    }

    /// What an Envoy must know to reach the xDS server. It cannot be turned back into the root secret.
    pub fn xds_token(&self) -> String {
        self.for_revision("xds").0
    }

    pub(crate) fn sign(&self, text: &str) -> String {
        hex::encode(hmac::sign(&self.key(), text.as_bytes()))
    }

    /// Compares in constant time.
    pub(crate) fn verify(&self, text: &str, proof: &str) -> Result<(), Error> {
        let proof = hex::decode(proof).map_err(|_| Error::Unauthenticated)?;
        hmac::verify(&self.key(), text.as_bytes(), &proof).map_err(|_| Error::Unauthenticated)
    }

    fn key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.0.as_bytes())
    }
}

pub(crate) fn random_hex() -> Result<String, Error> {
    let mut bytes = [0; 32];
    SystemRandom::new().fill(&mut bytes).map_err(|_| Error::Randomness)?;
    Ok(hex::encode(bytes))
}
