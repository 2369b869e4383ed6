//! The certificate of `/metrics`, which the controller issues and renews in a Secret.

use std::sync::Arc;

use anyhow::Context;
use ebb_api::SYSTEM_NAMESPACE;
use ebb_kube::{Cache, secrets::secret_text};
use k8s_openapi::api::core::v1::Secret;
use kube::{Client, runtime::watcher};
use parking_lot::RwLock;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

pub const SECRET: &str = "ebb-metrics-tls";

/// Handshakes fail until there is one. While the Secret is deleted or broken, the last good one stays.
#[derive(Debug, Default)]
pub struct Certificate(RwLock<Option<Arc<CertifiedKey>>>);

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello) -> Option<Arc<CertifiedKey>> {
        self.0.read().clone()
    }
}

impl Certificate {
    pub async fn watch(self: Arc<Self>, client: &Client) {
        let secrets = Cache::<Secret>::default();
        secrets.subscribe(move |_, secret| match secret.map(read) {
            Some(Ok(certified)) => *self.0.write() = Some(Arc::new(certified)),
            Some(Err(error)) => tracing::warn!("cannot use the Secret {SECRET}: {error:#}"),
            None => {}
        });
        let only = watcher::Config::default().fields(&format!("metadata.name={SECRET}"));
        secrets.watch_in(client, SYSTEM_NAMESPACE, only).await;
    }
}

fn read(secret: &Secret) -> anyhow::Result<CertifiedKey> {
    let entry = |name| secret_text(secret, name).with_context(|| format!("it has no {name}"));
    let chain = CertificateDer::pem_slice_iter(entry("tls.crt")?.as_bytes()).collect::<Result<_, _>>()?;
    let key = PrivateKeyDer::from_pem_slice(entry("tls.key")?.as_bytes())?;
    Ok(CertifiedKey::from_der(chain, key, &ebb_net::tls::provider())?)
}
