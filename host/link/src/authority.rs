//! ebb's certificate authority, which signs the certificates of the internal channels.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, KeyUsagePurpose,
};
use ring::digest::{SHA256, digest};
use rustls::{pki_types::UnixTime, server::WebPkiClientVerifier};

use crate::{Credentials, Error, Principal, credentials::certificates};

/// Also the life of a certificate that cannot be renewed while its process runs.
pub const ROOT_LIFE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// All in PEM. The keys are ECDSA P-256, which Envoy can use.
#[derive(Clone, PartialEq)]
pub struct Authority {
    pub key: String,
    pub root: String,
    pub previous: Option<PreviousRoot>,
}

/// Lets processes on either side of a change of root trust each other.
#[derive(Clone, PartialEq)]
pub struct PreviousRoot {
    /// Trusted beside the new root.
    pub root: String,
    /// The new root, signed by the previous one. It is sent with each certificate.
    pub cross_signed: String,
}

impl Authority {
    pub fn generate(now: SystemTime) -> Result<Self, Error> {
        let key = KeyPair::generate()?;
        let root = root_parameters(&key, now).self_signed(&key)?.pem();
        Ok(Self { key: key.serialize_pem(), root, previous: None })
    }

    /// A new root, with this one as the previous.
    pub fn successor(&self, now: SystemTime) -> Result<Self, Error> {
        let next = Self::generate(now)?;
        let key = KeyPair::from_pem(&next.key)?;
        let cross_signed = root_parameters(&key, now).signed_by(&key, &self.issuer(now)?)?.pem();
        Ok(Self { previous: Some(PreviousRoot { root: self.root.clone(), cross_signed }), ..next })
    }

    /// Differs between any two roots.
    pub fn id(&self) -> String {
        short_hash(self.root.as_bytes())
    }

    /// Every root that is trusted.
    pub fn roots(&self) -> String {
        [&*self.root, self.previous.as_ref().map_or("", |previous| &previous.root)].concat()
    }

    /// Makes a new key.
    pub fn issue(&self, principal: Principal, now: SystemTime, life: Duration) -> Result<Credentials, Error> {
        let (key, mut parameters) = (KeyPair::generate()?, parameters("ebb".into(), now + life));
        parameters.subject_alt_names = vec![rcgen::SanType::DnsName(principal.name().try_into()?)];
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        let mut chain = parameters.signed_by(&key, &self.issuer(now)?)?.pem();
        chain.extend(self.previous.iter().map(|previous| &*previous.cross_signed));
        Ok(Credentials { chain, key: key.serialize_pem(), roots: self.roots() })
    }

    /// Fails if what this issues would not be trusted, as after an edit of the Secret that it was read from.
    pub fn check(&self, now: SystemTime) -> Result<(), Error> {
        let trial = self.issue(Principal::Controller, now, ROOT_LIFE)?;
        let verifier = WebPkiClientVerifier::builder_with_provider(trial.root_store()?, ebb_net::tls::provider());
        let time = UnixTime::since_unix_epoch(since_epoch(now));
        verifier.build()?.verify_client_cert(&certificates(&trial.chain)?[0], &[], time)?;
        Ok(())
    }

    fn issuer(&self, now: SystemTime) -> Result<Issuer<'static, KeyPair>, Error> {
        let key = KeyPair::from_pem(&self.key)?;
        Ok(Issuer::new(root_parameters(&key, now), key))
    }
}

fn root_parameters(key: &KeyPair, now: SystemTime) -> CertificateParams {
    let mut parameters = parameters(format!("ebb root {}", short_hash(key.public_key_raw())), now + ROOT_LIFE);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    parameters
}

/// The certificate begins decades ago, so that a node whose clock is behind accepts it.
fn parameters(common_name: String, end: SystemTime) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_after = rcgen::date_time_ymd(1970, 1, 1) + since_epoch(end);
    parameters.use_authority_key_identifier_extension = true;
    parameters
}

fn since_epoch(time: SystemTime) -> Duration {
    time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn short_hash(bytes: &[u8]) -> String {
    hex::encode(&digest(&SHA256, bytes).as_ref()[..8])
}
