//! Chooses a certificate by the name that a client asks for.

use std::{
    fmt,
    sync::{Arc, Weak},
};

use anyhow::Context;
use rustls::{
    ServerConfig,
    crypto::CryptoProvider,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};
use tokio_rustls::TlsAcceptor;

use crate::{listener_role::ListenerRole, proxy::Proxy};

struct SniResolver(Weak<Proxy>, ListenerRole);

impl fmt::Debug for SniResolver {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("SniResolver")
    }
}

impl ResolvesServerCert for SniResolver {
    fn resolve(&self, hello: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.upgrade()?.hosts.read().find(hello.server_name()?, self.1)?.certificate.clone()
    }
}

pub fn acceptor(proxy: &Arc<Proxy>, role: ListenerRole) -> anyhow::Result<TlsAcceptor> {
    let provider = CryptoProvider::get_default().context("no TLS backend is installed")?;
    let config = ServerConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let mut config =
        config.with_no_client_auth().with_cert_resolver(Arc::new(SniResolver(Arc::downgrade(proxy), role)));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}
