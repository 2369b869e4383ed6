//! What a TLS Secret must hold. The controller checks it, and the proxy serves it.

use k8s_openapi::api::core::v1::Secret;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::CertifiedKey,
};

/// The errors leave out their causes, which could quote the key.
pub fn certified_key(secret: &Secret) -> Result<CertifiedKey, &'static str> {
    let entry = |name| secret.data.as_ref().and_then(|data| data.get(name)).map_or(&[][..], |entry| &entry.0);
    let chain = CertificateDer::pem_slice_iter(entry("tls.crt")).collect::<Result<Vec<_>, _>>().ok();
    let chain = chain.filter(|chain| !chain.is_empty()).ok_or("tls.crt holds no certificate in PEM")?;
    let key = PrivateKeyDer::from_pem_slice(entry("tls.key")).map_err(|_| "tls.key holds no private key in PEM")?;
    CertifiedKey::from_der(chain, key, CryptoProvider::get_default().ok_or("no TLS backend is installed")?)
        .map_err(|_| "tls.key is not the certificate's key, or is not ECDSA, Ed25519 or RSA of 2048 to 4096 bits")
}
