//! An issuer's public keys, read from its JSON Web Key Set.

use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, DecodingKeyKind, Header,
    jwk::{Jwk, KeyAlgorithm, PublicKeyUse},
};
use serde::Deserialize;
use serde_json::Value;

use crate::error::FetchError;

/// The limit on a discovery document and on a key set.
pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;
pub const DISCOVERY_DOCUMENT: &str = "the discovery document";
pub const KEY_SET: &str = "the key set";

const MAX_KEYS: usize = 100;
/// Room for an RSA key of 8192 bits and its id.
const MAX_KEY_BYTES: usize = 1500;

#[derive(Default)]
pub struct Keys(Vec<Key>);

struct Key {
    id: Option<String>,
    algorithm: Option<KeyAlgorithm>,
    public: DecodingKey,
}

impl Keys {
    /// Leaves out what is no public key for signatures, as a set may hold keys of any kind.
    pub fn parse(document: &[u8]) -> Result<Self, FetchError> {
        #[derive(Deserialize)]
        struct KeySet {
            keys: Vec<Value>,
        }
        let set: KeySet = serde_json::from_slice(document).map_err(|_| FetchError::Malformed(KEY_SET))?;
        Ok(Self(set.keys.into_iter().filter_map(Key::parse).take(MAX_KEYS).collect()))
    }

    /// The keys that may have signed a token with this header.
    pub fn matching(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let is_named = |key: &Key| header.kid.is_none() || key.id == header.kid;
        self.0.iter().filter(move |key| is_named(key) && key.is_for(header.alg)).map(|key| &key.public)
    }
}

impl Key {
    fn parse(key: Value) -> Option<Self> {
        let key: Jwk = serde_json::from_value(key).ok()?;
        let public = DecodingKey::from_jwk(&key).ok().filter(|public| public.family() != AlgorithmFamily::Hmac)?;
        let size = match public.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => n.len() + e.len(),
            DecodingKeyKind::SecretOrDer(point) => point.len(),
        };
        let (id, algorithm) = (key.common.key_id, key.common.key_algorithm);
        let signs = key.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature);
        (signs && size + id.as_ref().map_or(0, String::len) <= MAX_KEY_BYTES).then_some(Self { id, algorithm, public })
    }

    fn is_for(&self, algorithm: Algorithm) -> bool {
        self.public.family() == algorithm.family() && self.algorithm.is_none_or(|stated| stated == algorithm.into())
    }
}
