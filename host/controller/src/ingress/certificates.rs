//! Reads the Secrets that KIngresses name, and checks them before any gateway is given one.

use anyhow::Context;
use ebb_api::status::Verdict;
use ebb_cache::Key;
use k8s_openapi::{ByteString, api::core::v1::Secret};
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};
use serde_json::json;

use crate::{
    objects::Wanted,
    observer::{Interest, Scope, Topic},
};

const TYPE: &str = "kubernetes.io/tls";

/// In PEM.
pub struct Pair {
    pub chain: ByteString,
    pub key: ByteString,
}

pub async fn read(interest: &Interest, key: &Key) -> Result<Pair, Verdict> {
    let scope = Scope { fields: "type=kubernetes.io/tls", ..Scope::of("v1", "Secret") };
    let found =
        interest.see(scope, Topic::Object(key.clone())).await?.first().and_then(|found| found.parse::<Secret>());
    let advice = || {
        Verdict::failed(
            "CertificateMissing",
            format!("There is no Secret {key} of type {TYPE}; `kubectl create secret tls` makes one."),
        )
    };
    let mut data = found.ok_or_else(advice)?.data.unwrap_or_default();
    let [chain, private] = ["tls.crt", "tls.key"].map(|entry| data.remove(entry).unwrap_or_default());
    let pair = Pair { chain, key: private };
    pair.check().map_err(|error| {
        Verdict::failed("CertificateInvalid", format!("The Secret {key} cannot be served: {error}."))
    })?;
    Ok(pair)
}

impl Pair {
    /// The errors leave out their causes, which could quote the key.
    fn check(&self) -> anyhow::Result<()> {
        let chain = CertificateDer::pem_slice_iter(&self.chain.0).collect::<Result<Vec<_>, _>>().ok();
        let chain = chain.filter(|chain| !chain.is_empty()).context("tls.crt holds no certificate in PEM")?;
        let key = PrivateKeyDer::from_pem_slice(&self.key.0).ok().context("tls.key holds no private key in PEM")?;
        let certified =
            CertifiedKey::from_der(chain, key, CryptoProvider::get_default().context("no TLS backend is installed")?);
        certified
            .ok()
            .map(drop)
            .context("tls.key is not the certificate's key, or is not ECDSA, Ed25519 or RSA of 2048 to 4096 bits")
    }

    pub fn copy_to(&self, destination: &Key) -> Wanted {
        let metadata = json!({"namespace": destination.namespace, "name": destination.name});
        let data = json!({"tls.crt": self.chain, "tls.key": self.key});
        Wanted::whole(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "type": TYPE, "data": data}))
    }
}
