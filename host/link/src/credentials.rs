//! One principal's certificate and key, and the roots that it trusts.

use std::{sync::Arc, time::Duration};

use rustls::{
    ClientConfig, NamedGroup, RootCertStore, ServerConfig,
    client::Resumption,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{NoServerSessionStorage, WebPkiClientVerifier},
    version::TLS13,
};
use tokio::sync::watch;

use crate::Error;

/// The Secret in ebb's namespace that has the proxies' [`Credentials`].
pub const PROXY_SECRET: &str = "ebb-proxy-tls";

/// For connecting and the TLS handshake together, and then for a link's first message.
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(5);

/// All in PEM.
#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub chain: String,
    pub key: String,
    pub roots: String,
}

impl Credentials {
    /// The names of the fields in a Secret.
    pub const ENTRIES: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];

    /// `None` if an entry is missing.
    pub fn from_entries(entry: impl Fn(&'static str) -> Option<String>) -> Option<Self> {
        let [chain, key, roots] = Self::ENTRIES.map(entry);
        Some(Self { chain: chain?, key: key?, roots: roots? })
    }

    pub fn into_entries(self) -> impl Iterator<Item = (&'static str, String)> {
        Self::ENTRIES.into_iter().zip([self.chain, self.key, self.roots])
    }

    pub(crate) fn root_store(&self) -> Result<Arc<RootCertStore>, Error> {
        let mut roots = RootCertStore::empty();
        certificates(&self.roots)?.into_iter().try_for_each(|root| roots.add(root))?;
        Ok(roots.into())
    }
}

/// The error leaves out its cause, which could quote a key.
pub(crate) fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or(Error::NotPem("certificate"))
}

pub(crate) struct Configs {
    pub client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

/// A process's end of its internal channels. A new connection uses the credentials of that moment, and an open one is
/// not disturbed by a change. Clones share the credentials. The default has none yet, so it connects to nobody.
#[derive(Clone, Default)]
pub struct MutualTls(watch::Sender<Option<Arc<Configs>>>);

impl MutualTls {
    pub fn new(credentials: &Credentials) -> Result<Self, Error> {
        let tls = Self::default();
        tls.set(credentials).map(|()| tls)
    }

    /// On an error, the earlier credentials stay.
    pub fn set(&self, credentials: &Credentials) -> Result<(), Error> {
        let (mut provider, roots) = (ebb_net::tls::provider(), credentials.root_store()?);
        // rustls prefers P-384, which costs each end a millisecond. A wake waits for a handshake.
        Arc::make_mut(&mut provider).kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
        let chain = certificates(&credentials.chain)?;
        let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).map_err(|_| Error::NotPem("key"))?;
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let client = ClientConfig::builder_with_provider(provider.clone()).with_protocol_versions(&[&TLS13])?;
        let mut client = client.with_root_certificates(roots).with_client_auth_cert(chain.clone(), key.clone_key())?;
        let server = ServerConfig::builder_with_provider(provider).with_protocol_versions(&[&TLS13])?;
        let mut server = server.with_client_cert_verifier(verifier).with_single_cert(chain, key)?;
        // Connections are kept, so resuming them would save little.
        client.resumption = Resumption::disabled();
        (server.session_storage, server.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
        self.0.send_replace(Some(Arc::new(Configs { client: client.into(), server: server.into() })));
        Ok(())
    }

    /// Waits until there are credentials.
    pub async fn loaded(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.0.subscribe().wait_for(Option::is_some).await;
    }

    pub(crate) fn configs(&self) -> Result<Arc<Configs>, Error> {
        self.0.borrow().clone().ok_or(Error::NoCredentials)
    }
}
