//! A set of certificate authorities, and the server certificates that it accepts.

use rustls::{
    RootCertStore,
    client::{verify_server_cert_signed_by_trust_anchor, verify_server_name},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use webpki::{EndEntityCert, KeyUsage};

use crate::tls::provider;

pub struct Authorities {
    roots: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Authorities {
    pub const fn new() -> Self {
        Self { roots: RootCertStore { roots: Vec::new() }, certificates: Vec::new() }
    }

    /// Leaves out what cannot be read.
    pub fn from_der(certificates: Vec<Vec<u8>>) -> Self {
        let mut roots = RootCertStore::empty();
        let certificates = certificates.into_iter().map(CertificateDer::from);
        Self { certificates: certificates.filter(|one| roots.add(one.clone()).is_ok()).collect(), roots }
    }

    pub fn to_der(&self) -> impl Iterator<Item = Vec<u8>> {
        self.certificates.iter().map(|certificate| certificate.to_vec())
    }

    /// Adds what can be read. Returns whether that was everything, and at least one certificate.
    pub fn add(&mut self, pem: &[u8]) -> bool {
        let (before, mut is_whole) = (self.certificates.len(), true);
        for certificate in CertificateDer::pem_slice_iter(pem) {
            match certificate.ok().filter(|certificate| self.roots.add(certificate.clone()).is_ok()) {
                Some(certificate) => self.certificates.push(certificate),
                None => is_whole = false,
            }
        }
        is_whole && self.certificates.len() > before
    }

    pub fn accept(
        &self,
        certificate: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> bool {
        let algorithms = provider().signature_verification_algorithms.all;
        let verified = ParsedCertificate::try_from(certificate).and_then(|parsed| {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, algorithms)?;
            verify_server_name(&parsed, name)
        });
        let is_listed = || self.certificates.iter().any(|listed| listed == certificate);
        verified.is_ok() || (is_listed() && is_authority_for(certificate, name, now))
    }
}

/// Whether a certificate is current, has this name, and says `CA:TRUE`, as `openssl req -x509` makes them.
///
/// webpki lets no server present such a certificate. Go, and so every container runtime, accepts one that is itself a
/// trusted authority. That is safe, since its key could sign a certificate for any server.
pub fn is_authority_for(certificate: &CertificateDer, name: &ServerName, now: UnixTime) -> bool {
    EndEntityCert::try_from(certificate).is_ok_and(|parsed| {
        // webpki checks the dates before it objects to this.
        let path = parsed.verify_for_usage(&[], &[], &[], now, KeyUsage::server_auth(), None, None);
        matches!(path, Err(webpki::Error::CaUsedAsEndEntity)) && parsed.verify_is_valid_for_subject_name(name).is_ok()
    })
}
