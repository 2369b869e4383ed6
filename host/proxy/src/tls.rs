//! Chooses a certificate by the name that a client asks for.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use anyhow::Context;
use k8s_openapi::api::core::v1::Secret;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::{Proxy, listener::Side};

struct ByName(Weak<Proxy>);

impl fmt::Debug for ByName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("ByName")
    }
}

impl ResolvesServerCert for ByName {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.upgrade()?.hosts.read().find(hello.server_name()?, Side::Public)?.certificate.clone()
    }
}

pub fn acceptor(proxy: &Arc<Proxy>) -> anyhow::Result<TlsAcceptor> {
    let provider = CryptoProvider::get_default().context("no TLS backend is installed")?;
    let config = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let mut config = config.with_no_client_auth().with_cert_resolver(Arc::new(ByName(Arc::downgrade(proxy))));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

/// The controller copies only a Secret that it has read in the same way.
pub fn certified(secret: &Secret) -> Option<Arc<CertifiedKey>> {
    let data = secret.data.as_ref()?;
    let chain = CertificateDer::pem_slice_iter(&data.get("tls.crt")?.0).collect::<Result<_, _>>().ok()?;
    let key = PrivateKeyDer::from_pem_slice(&data.get("tls.key")?.0).ok()?;
    CertifiedKey::from_der(chain, key, CryptoProvider::get_default()?).ok().map(Arc::new)
}
