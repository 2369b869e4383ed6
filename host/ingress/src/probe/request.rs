//! One probe, in Knative's form.
//!
//! The connection is made here because no HTTP client can send a PROXY protocol header before its TLS handshake.

use std::time::Duration;

use anyhow::{Context as _, bail};
use ebb_api::ingress::{HASH_HEADER, PROBE_HEADER, UNKNOWN_GATEWAY_HEADER};
use http::{Request, Response, StatusCode, header};
use hyper::body::Incoming;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::TlsConnector;
use tokio_util::task::AbortOnDropHandle;

const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq)]
pub struct Probe {
    /// `HOST:PORT`. A name is looked up each time, since a new load balancer's may not resolve yet.
    pub address: String,
    pub host: String,
    pub path: String,
    pub headers: Vec<(String, String)>,
    pub hash: String,
    pub is_https: bool,
    pub proxy_protocol: bool,
    /// Whether the backend is ebb's proxy. Any other backend may know nothing of probes.
    pub reaches_proxy: bool,
    /// Whether the proxy must already admit the gateway. It learns of a gateway's Service only from the KIngress's status.
    pub must_be_admitted: bool,
}

impl Probe {
    /// The error says what was seen.
    pub async fn send(&self) -> Result<(), String> {
        let outcome = timeout(PROBE_TIMEOUT, self.fetch())
            .await
            .context("got no answer")
            .flatten()
            .and_then(|response| self.check_response(&response));
        let scheme = if self.is_https { "https" } else { "http" };
        outcome.map_err(|error| format!("a probe of {scheme}://{} at {} {error:#}", self.host, self.address))
    }

    fn check_response(&self, response: &Response<Incoming>) -> anyhow::Result<()> {
        if let Some(source) = response.headers().get(UNKNOWN_GATEWAY_HEADER).filter(|_| self.must_be_admitted) {
            let source = String::from_utf8_lossy(source.as_bytes());
            bail!(
                "reached the proxy from {source}, which it does not know as a gateway; list the addresses that the \
                 gateway sends from in allowed-gateways of config-network"
            );
        }
        let is_from_backend = !self.reaches_proxy && response.headers().contains_key("x-envoy-upstream-service-time");
        match (response.status(), response.headers().get(HASH_HEADER)) {
            (StatusCode::OK, Some(hash)) if *hash != self.hash => bail!("reached an earlier version of the route"),
            (status @ (StatusCode::NOT_FOUND | StatusCode::SERVICE_UNAVAILABLE), _) if !is_from_backend => {
                bail!("got {status}")
            }
            // This is how Gateway API answers for a backend that it has not found yet.
            (status, _) if status.is_server_error() && self.reaches_proxy => bail!("got {status}"),
            // Such as a redirect, or a demand to log in.
            _ => Ok(()),
        }
    }

    async fn fetch(&self) -> anyhow::Result<Response<Incoming>> {
        let mut request = Request::get(&self.path).header(header::HOST, &self.host).header(PROBE_HEADER, "probe");
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let request = request.header(header::USER_AGENT, "Knative-Ingress-Probe").body(String::new())?;
        let mut stream = TcpStream::connect(&self.address).await.context("cannot connect")?;
        if self.proxy_protocol {
            stream.write_all(b"PROXY UNKNOWN\r\n").await?;
        }
        if !self.is_https {
            return exchange(stream, request).await;
        }
        let stream = TlsConnector::from(ebb_net::tls::unverified_client()?)
            .connect(ServerName::try_from(self.host.clone())?, stream);
        exchange(stream.await.context("got no TLS")?, request).await
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<String>,
) -> anyhow::Result<Response<Incoming>> {
    let (mut sender, connection) = ebb_net::http::http1_client().handshake(TokioIo::new(stream)).await?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    sender.send_request(request).await.context("got no answer")
}
