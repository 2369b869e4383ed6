//! The authorities that ebb trusts when it calls a server that an operator or a tenant has named.
//!
//! Those of the trust bundles count only for cluster-local hosts, and a change of them reaches existing clients.

use std::sync::{Arc, PoisonError, RwLock};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    },
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
};

use crate::tls::provider;

/// One for the process, like the system's authorities.
static BUNDLES: RwLock<Option<Arc<WebPkiServerVerifier>>> = RwLock::new(None);

/// Replaces the trust bundles. Returns the names of those that hold no certificate, or one that cannot be read.
pub fn set_bundles<'a, N>(bundles: impl IntoIterator<Item = (N, &'a [u8])>) -> Vec<N> {
    let (mut roots, mut faulty) = (RootCertStore::empty(), Vec::new());
    for (name, pem) in bundles {
        let certificates = CertificateDer::pem_slice_iter(pem).map(Result::ok);
        let added = Vec::from_iter(certificates.map(|one| one.is_some_and(|one| roots.add(one).is_ok())));
        faulty.extend((added.is_empty() || added.contains(&false)).then_some(name));
    }
    // With no authority, there is no verifier.
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build().ok();
    *BUNDLES.write().unwrap_or_else(PoisonError::into_inner) = verifier;
    faulty
}

/// Trusts the public authorities, those in `SSL_CERT_DIR` or `SSL_CERT_FILE`, and the trust bundles.
pub fn verifier() -> Result<Arc<dyn ServerCertVerifier>, Error> {
    let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned();
    Ok(Arc::new(Verifier(rustls_platform_verifier::Verifier::new_with_extra_roots(public, provider())?)))
}

/// Like [`crate::client::builder`], with the trust bundles. It ignores any authority that the caller adds.
pub fn client_builder() -> reqwest::Result<reqwest::ClientBuilder> {
    let builder = crate::client::builder()?;
    let config = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.and_then(|config| Ok(config.dangerous().with_custom_certificate_verifier(verifier()?)));
    // Building the client then fails for the same cause, which reqwest reports.
    let Ok(config) = config else { return Ok(builder) };
    Ok(builder.tls_backend_preconfigured(config.with_no_client_auth()))
}

#[derive(Debug)]
struct Verifier(rustls_platform_verifier::Verifier);

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let is_local = matches!(name, ServerName::DnsName(host) if host.as_ref().split('.').nth(2) == Some("svc"));
        let bundles = BUNDLES.read().unwrap_or_else(PoisonError::into_inner).clone().filter(|_| is_local);
        let verified = bundles.and_then(|bundles| bundles.verify_server_cert(certificate, chain, name, ocsp, now).ok());
        verified.map_or_else(|| self.0.verify_server_cert(certificate, chain, name, ocsp, now), Ok)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.0.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
