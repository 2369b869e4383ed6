//! The API's certificate and token, which are new at each start, and the kubeconfig that holds them.

use std::{io::Write, net::SocketAddr, sync::Arc};

use anyhow::{Context, anyhow};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, header};
use ring::{
    digest::{SHA256, digest},
    rand::{SystemRandom, generate},
};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio_rustls::TlsAcceptor;

use crate::data_dir::{DataDir, KUBECONFIG};

pub struct Credential {
    certificate: String,
    pub tls: TlsAcceptor,
    token: String,
}

impl Credential {
    pub fn generate() -> anyhow::Result<Self> {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()])?;
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(ebb_net::tls::provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key.into())?;
        let token = generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("no source of randomness"))?;
        Ok(Self { certificate: issued.cert.pem(), tls: Arc::new(tls).into(), token: hex::encode(token.expose()) })
    }

    pub fn write_kubeconfig(&self, data_dir: &DataDir, address: SocketAddr) -> anyhow::Result<()> {
        let (server, authority) = (format!("https://{address}"), BASE64_STANDARD.encode(&self.certificate));
        let config = serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "ebb", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "ebb", "user": {"token": self.token}}],
            "contexts": [{"name": "ebb", "context": {"cluster": "ebb", "user": "ebb", "namespace": "default"}}],
            "current-context": "ebb",
        }))?;
        let written = data_dir.replace(KUBECONFIG, 0o600, |file| file.write_all(config.as_bytes()));
        // A full disk has no room for a new file, but the last run's file can be overwritten.
        let written = written.or_else(|error| match data_dir.exists(KUBECONFIG) {
            true => data_dir.overwrite(KUBECONFIG, 0o600, config.as_bytes()).map_err(|_| error),
            false => Err(error),
        });
        written.with_context(|| format!("cannot write {}", data_dir.path().join(KUBECONFIG).display()))
    }

    /// Compares digests, so that the time taken reveals nothing about the token.
    pub fn authenticates(&self, headers: &HeaderMap) -> bool {
        let given = headers.get(header::AUTHORIZATION);
        let given = given.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        given.is_some_and(|given| digest(&SHA256, given).as_ref() == digest(&SHA256, self.token.as_bytes()).as_ref())
    }
}
