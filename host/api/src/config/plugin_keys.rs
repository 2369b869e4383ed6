//! `config-plugin-keys`: the public keys, one in each entry, of which one must have signed a plugin.

use std::collections::BTreeMap;

use rustls::pki_types::{SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, alg_id, pem::PemObject};
use webpki::RawPublicKeyEntity;

use super::Reader;

/// Each signature is tried with each key.
const MAX_KEYS: usize = 32;
/// The size of an RSA key of 2048 bits in DER.
const MIN_RSA_BYTES: usize = 292;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum PluginKeys {
    /// Plugins need no signature.
    #[default]
    None,
    /// By the name of each key's entry.
    Named(BTreeMap<String, PublicKey>),
    /// The map is invalid, and has never had valid keys. No signature is good enough.
    Unreadable,
}

impl PluginKeys {
    pub fn require_signature(&self) -> bool {
        *self != Self::None
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &PublicKey)> {
        let keys = if let Self::Named(keys) = self { Some(keys) } else { None };
        keys.into_iter().flatten()
    }

    /// No fault quotes its entry, which may be a private key.
    pub(super) fn read(reader: &Reader) -> Self {
        let mut keys = BTreeMap::new();
        for (index, (name, pem)) in reader.entries.iter().filter(|(name, _)| *name != "_example").enumerate() {
            match PublicKey::parse(pem) {
                _ if index >= MAX_KEYS => {
                    reader.path.at(name).refuse(format_args!("at most {MAX_KEYS} keys are allowed"))
                }
                Ok(key) => drop(keys.insert(name.clone(), key)),
                Err(fault) => reader.path.at(name).refuse(fault),
            }
        }
        if keys.is_empty() { Self::None } else { Self::Named(keys) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(SubjectPublicKeyInfoDer<'static>);

impl PublicKey {
    /// Any hash that ring has for the key will do: for P-384, cosign has used both SHA-256 and SHA-384.
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        RawPublicKeyEntity::try_from(&self.0)
            .is_ok_and(|key| algorithms().any(|algorithm| key.verify_signature(algorithm, message, signature).is_ok()))
    }

    fn parse(pem: &str) -> Result<Self, &'static str> {
        const NO_KEY: &str = "must be one public key in PEM, such as the text of cosign.pub";
        if pem.contains("PRIVATE KEY") {
            return Err("is a private key; give the public one, which `cosign public-key --key KEY` prints");
        }
        // YAML may have indented the lines.
        let pem = String::from_iter(pem.lines().flat_map(|line| [line.trim(), "\n"]));
        let keys = SubjectPublicKeyInfoDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>();
        let [der] = keys.ok().and_then(|keys| <[_; 1]>::try_from(keys).ok()).ok_or(NO_KEY)?;
        let key = RawPublicKeyEntity::try_from(&der).map_err(|_| NO_KEY)?;
        // webpki tells a key's kind only by how it refuses a signature.
        let fits = |algorithm: &&dyn SignatureVerificationAlgorithm| {
            key.verify_signature(*algorithm, &[], &[]) == Err(webpki::Error::InvalidSignatureForPublicKey)
        };
        match algorithms().find(fits).map(|algorithm| algorithm.public_key_alg_id()) {
            Some(kind) if kind != alg_id::RSA_ENCRYPTION || der.len() >= MIN_RSA_BYTES => Ok(Self(der)),
            _ => Err("must be an ECDSA key on P-256 or P-384, or an RSA key of 2048 bits or more"),
        }
    }
}

/// Without Ed25519: with such a key cosign makes the variant Ed25519ph, which ring cannot verify.
fn algorithms() -> impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm> {
    #[expect(deprecated, reason = "ring lacks post-quantum algorithms, which cosign does not use")]
    let all = rustls::crypto::ring::default_provider().signature_verification_algorithms.all;
    all.iter().copied().filter(|algorithm| algorithm.public_key_alg_id() != alg_id::ED25519)
}

#[cfg(test)]
mod tests {
    use crate::{
        Entries,
        config::{Config, PLUGIN_KEYS},
    };

    const P256: &str = "MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEJL3gnZZhE5MOGiy8kPpg8LcjUmBz62ivVF39ww/mUdoy\
        RUZ8HC9gy5m3cBJIOYiirOFsGkv9VrrLy1ao7G9yFw==";
    const ED25519: &str = "MCowBQYDK2VwAyEA5X4xIJ2C4yTqXjVoNvNrSdpQgl2OvFU7wjgfm9UZxXI=";
    const P521: &str = "MIGbMBAGByqGSM49AgEGBSuBBAAjA4GGAAQA/UE++xe29pSGIntjytEqHwPFuXKpXJQXZjFI7DHFct0C\
        EfN8vkuDOIE4t4/tL+ngf6jbtmc1P0bKQ0g5DfuqZaEBUdJa0QokGuFudNlHu8igwSwcBUye6kyzqsxm\
        qITWLcDVuCmlQjNsWukAMVZ2DiGLTiZzoVxXoM8vIfF418ITHYI=";
    const RSA_1024: &str = "MIGfMA0GCSqGSIb3DQEBAQUAA4GNADCBiQKBgQDFFSz15MiUcZrr9kyQFw8z0V4yYa1dAQUo8QND/QZj\
        mtS1yfN8njqBZej5Cp32t8OmcB1rYmhjKYapxu434wuqildnAgiVikJcOn+HNnrPpiU8oL48BHbvMOaL\
        aq0vTm+bTqSRTM2WLwWoS8mAH0jnAIWONPRpQ7nxou/LztIkUQIDAQAB";

    fn pem(label: &str, body: &str) -> String {
        format!("-----BEGIN {label}-----\n{body}\n-----END {label}-----\n")
    }

    fn read(entries: impl IntoIterator<Item = (String, String)>) -> Result<Vec<String>, String> {
        let config = Config::default().with_map(PLUGIN_KEYS, &Entries::from_iter(entries));
        Ok(config.map_err(|faults| faults.to_string())?.plugin_keys.iter().map(|(name, _)| name.clone()).collect())
    }

    #[test]
    fn every_entry_is_a_key_that_ebb_can_verify_with_or_is_refused_unquoted() {
        let key = |body| pem("PUBLIC KEY", body);
        for text in [key(P256), key(P256).replace('\n', "\r\n  ")] {
            assert_eq!(read([("team".into(), text)]), Ok(vec!["team".into()]));
        }
        for (text, fault) in [
            (String::new(), "must be one public key in PEM"),
            ("cosign.pub".into(), "must be one public key in PEM"),
            (key(&P256[..60]), "must be one public key in PEM"),
            (key(P256).repeat(2), "must be one public key in PEM"),
            (pem("CERTIFICATE", P256), "must be one public key in PEM"),
            (pem("ENCRYPTED SIGSTORE PRIVATE KEY", P256) + &key(P256), "is a private key"),
            (key(ED25519), "must be an ECDSA key on P-256 or P-384"),
            (key(P521), "must be an ECDSA key on P-256 or P-384"),
            (key(RSA_1024), "must be an ECDSA key on P-256 or P-384"),
        ] {
            let faults = read([("team".into(), text)]).unwrap_err();
            assert!(faults.starts_with(&format!("data[team]: {fault}")) && !faults.contains("BEGIN"), "{faults}");
        }
        let many = (10..43).map(|number| (number.to_string(), key(P256)));
        assert_eq!(read(many).unwrap_err(), "data[42]: at most 32 keys are allowed");
    }
}
