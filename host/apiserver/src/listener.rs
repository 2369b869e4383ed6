//! The API's port: TLS, and a token that is new at each start.

use std::{
    convert::Infallible,
    fs::{File, Permissions},
    io::{self, Write},
    net::SocketAddr,
    os::unix::fs::PermissionsExt,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use axum::{body::Body, response::IntoResponse};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Request, StatusCode, header};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use ring::{
    digest::{SHA256, digest},
    rand::{SystemRandom, generate},
};
use rustls::{ServerConfig, crypto::CryptoProvider, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_rustls::TlsAcceptor;

use crate::{Shared, failure::Failure, request::Caller, router};

const HANDSHAKE: Duration = Duration::from_secs(10);

pub struct Credential {
    certificate: String,
    tls: TlsAcceptor,
    token: String,
}

impl Credential {
    pub fn generate() -> anyhow::Result<Self> {
        let issued = rcgen::generate_simple_self_signed(["127.0.0.1".into(), "localhost".into()])?;
        let provider = CryptoProvider::get_default().context("no TLS backend is installed")?;
        let key = PrivatePkcs8KeyDer::from(issued.signing_key.serialize_der());
        let tls = ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![issued.cert.der().clone()], key.into())?;
        let token = generate::<[u8; 32]>(&SystemRandom::new()).map_err(|_| anyhow!("no source of randomness"))?;
        Ok(Self { certificate: issued.cert.pem(), tls: Arc::new(tls).into(), token: hex::encode(token.expose()) })
    }

    pub fn write_kubeconfig(&self, folder: &Path, address: SocketAddr) -> anyhow::Result<()> {
        let (server, authority) = (format!("https://{address}"), BASE64_STANDARD.encode(&self.certificate));
        let config = serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "ebb", "cluster": {"server": server, "certificate-authority-data": authority}}],
            "users": [{"name": "ebb", "user": {"token": self.token}}],
            "contexts": [{"name": "ebb", "context": {"cluster": "ebb", "user": "ebb", "namespace": "default"}}],
            "current-context": "ebb",
        }))?;
        let path = folder.join("kubeconfig");
        // A temporary file is its owner's alone.
        let written = tempfile::NamedTempFile::new_in(folder).and_then(|mut draft| {
            draft.write_all(config.as_bytes())?;
            Ok(draft.persist(&path)?)
        });
        let written = written.map(drop).or_else(|error| overwrite(&path, config.as_bytes()).map_err(|_| error));
        written.with_context(|| format!("cannot write {}", path.display()))
    }

    /// Compares digests, so that the time taken says nothing of the token.
    fn admits(&self, request: &Request<Incoming>) -> bool {
        let given = request.headers().get(header::AUTHORIZATION);
        let given = given.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
        given.is_some_and(|given| digest(&SHA256, given).as_ref() == digest(&SHA256, self.token.as_bytes()).as_ref())
    }
}

/// On a full disk there is no room for a new file, but the last run's has room for as much again.
fn overwrite(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut file = File::options().write(true).open(path)?;
    file.set_permissions(Permissions::from_mode(0o600))?;
    file.write_all(content)?;
    file.set_len(content.len() as u64)
}

pub async fn accept(shared: &Arc<Shared>, listener: TcpListener) -> Infallible {
    let mut connections = JoinSet::new();
    loop {
        match listener.accept().await {
            Ok((socket, _)) => drop(connections.spawn(converse(shared.clone(), socket))),
            Err(error) => {
                tracing::warn!("the API cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn converse(shared: Arc<Shared>, socket: TcpStream) -> anyhow::Result<()> {
    socket.set_nodelay(true)?;
    let stream = tokio::time::timeout(HANDSHAKE, shared.credential.tls.accept(socket)).await??;
    let service = service_fn(|request| {
        let shared = shared.clone();
        async move {
            Ok::<_, Infallible>(if shared.credential.admits(&request) {
                router::answer(shared, Caller::User, request.map(Body::new)).await
            } else {
                Failure::new(StatusCode::UNAUTHORIZED, "use the kubeconfig in ebb's data directory").into_response()
            })
        }
    });
    Ok(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await?)
}
