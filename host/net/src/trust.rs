//! The authorities that ebb trusts when it calls a server that an operator or a tenant has named.
//!
//! Those of the trust bundles and of the cluster itself count only for cluster-local hosts, and a change of them
//! reaches existing clients.

mod authorities;
#[cfg(test)]
mod tests;

use std::{
    env, fs,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, PoisonError, RwLock},
};

use rustls::{
    ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    pki_types::{CertificateDer, ServerName, UnixTime},
};

use self::authorities::{Authorities, is_authority_for};
use crate::tls::provider;

/// Where the kubelet gives each pod the cluster's authorities.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The second is OpenShift's, and signs the certificates of Services, such as that of its registry.
const CLUSTER_AUTHORITIES: [&str; 2] = ["ca.crt", "service-ca.crt"];

/// One for the process, like the system's authorities.
static BUNDLES: RwLock<Authorities> = RwLock::new(Authorities::new());

/// What another process has passed on for every host.
static IMPORTED: RwLock<Authorities> = RwLock::new(Authorities::new());

/// The certificates, in DER, that a process trusts besides the public authorities.
pub struct PrivateAuthorities {
    pub for_all_hosts: Vec<Vec<u8>>,
    pub for_local_hosts: Vec<Vec<u8>>,
}

impl PrivateAuthorities {
    /// Reads files.
    pub fn of_this_process() -> Self {
        let is_configured = ["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(|name| env::var_os(name).is_some());
        let system = is_configured.then(rustls_native_certs::load_native_certs).unwrap_or_default().certs;
        let (bundles, cluster) =
            (BUNDLES.read().unwrap_or_else(PoisonError::into_inner), cluster_authorities(SERVICE_ACCOUNT.as_ref()));
        Self {
            for_all_hosts: system.iter().map(|certificate| certificate.to_vec()).collect(),
            for_local_hosts: bundles.to_der().chain(cluster.to_der()).collect(),
        }
    }

    /// For a process that has no settings of its own. They replace the trust bundles, and those of an earlier call.
    pub fn adopt(self) {
        for (slot, certificates) in [(&IMPORTED, self.for_all_hosts), (&BUNDLES, self.for_local_hosts)] {
            *slot.write().unwrap_or_else(PoisonError::into_inner) = Authorities::from_der(certificates);
        }
    }
}

/// Replaces the trust bundles. Returns the names of those that hold no certificate, or one that cannot be read.
pub fn set_bundles<'a, N>(bundles: impl IntoIterator<Item = (N, &'a [u8])>) -> Vec<N> {
    let mut authorities = Authorities::new();
    let faulty = bundles.into_iter().filter_map(|(name, pem)| (!authorities.add(pem)).then_some(name)).collect();
    *BUNDLES.write().unwrap_or_else(PoisonError::into_inner) = authorities;
    faulty
}

/// Trusts the public authorities, those in `SSL_CERT_DIR` or `SSL_CERT_FILE`, the trust bundles and the cluster's own.
pub fn verifier() -> Result<Arc<dyn ServerCertVerifier>, Error> {
    Ok(Arc::new(Verifier::new(SERVICE_ACCOUNT.into())?))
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

/// Read for each handshake, since the kubelet replaces the files when an authority changes.
fn cluster_authorities(service_account: &Path) -> Authorities {
    let mut authorities = Authorities::new();
    for pem in CLUSTER_AUTHORITIES.iter().filter_map(|file| fs::read(service_account.join(file)).ok()) {
        authorities.add(&pem);
    }
    authorities
}

#[derive(Debug)]
struct Verifier {
    system: rustls_platform_verifier::Verifier,
    /// What `system` trusts. It is read when a server first presents an authority's certificate as its own.
    system_certificates: OnceLock<Vec<CertificateDer<'static>>>,
    service_account: PathBuf,
}

impl Verifier {
    fn new(service_account: PathBuf) -> Result<Self, Error> {
        let public = webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned();
        let system = rustls_platform_verifier::Verifier::new_with_extra_roots(public, provider())?;
        Ok(Self { system, system_certificates: OnceLock::new(), service_account })
    }

    fn system_lists(&self, certificate: &CertificateDer) -> bool {
        let listed = self.system_certificates.get_or_init(|| rustls_native_certs::load_native_certs().certs);
        listed.iter().any(|listed| listed == certificate)
    }
}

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
        let accepts = |authorities: &Authorities| authorities.accept(certificate, chain, name, now);
        let bundles_accept = || accepts(&BUNDLES.read().unwrap_or_else(PoisonError::into_inner));
        if (is_local && (bundles_accept() || accepts(&cluster_authorities(&self.service_account))))
            || accepts(&IMPORTED.read().unwrap_or_else(PoisonError::into_inner))
            || (is_authority_for(certificate, name, now) && self.system_lists(certificate))
        {
            return Ok(ServerCertVerified::assertion());
        }
        self.system.verify_server_cert(certificate, chain, name, ocsp, now)
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.system.supported_verify_schemes()
    }
}
