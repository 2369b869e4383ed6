//! One run of an HTTP, TCP or gRPC probe.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, ensure};
use bytes::Bytes;
use ebb_link::helper::{Action, Probe};
use http::{
    HeaderName, Request, Response,
    header::{ACCEPT, CONTENT_TYPE, HOST, TE, USER_AGENT},
};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::TcpStream;

/// Apps leave requests from `kube-probe` out of their logs.
const PROBE_USER_AGENT: &str = "kube-probe/ebb";

/// A `grpc.health.v1.HealthCheckResponse` that says SERVING, after gRPC's five bytes of framing.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

/// The caller has just seen `host` accept a connection on `app_port`, so a TCP probe of that port passes at once.
pub async fn run(probe: &Probe, host: IpAddr, app_port: u16) -> anyhow::Result<()> {
    let address = SocketAddr::new(host, probe.port);
    match &probe.action {
        Action::Tcp if probe.port == app_port => Ok(()),
        Action::Tcp => connect(address).await.map(drop),
        Action::Http { path, headers, h2c } => http(address, path, headers, *h2c).await,
        Action::Grpc { service } => grpc(address, service).await,
    }
}

async fn http(address: SocketAddr, path: &str, headers: &[(String, String)], h2c: bool) -> anyhow::Result<()> {
    let slash = if path.starts_with('/') { "" } else { "/" };
    let origin = if h2c { format!("http://{address}") } else { String::new() };
    let mut request = Request::get(format!("{origin}{slash}{path}")).body(Full::default())?;
    for (name, value) in headers {
        request.headers_mut().append(HeaderName::try_from(name)?, value.parse()?);
    }
    for (name, value) in [(HOST, address.to_string().as_str()), (USER_AGENT, PROBE_USER_AGENT), (ACCEPT, "*/*")] {
        request.headers_mut().entry(name).or_insert(value.parse()?);
    }
    let status = send(address, request, h2c).await?.status();
    ensure!(status.is_success() || status.is_redirection(), "GET {path} gave {status}");
    Ok(())
}

async fn grpc(address: SocketAddr, service: &str) -> anyhow::Result<()> {
    // A HealthCheckRequest has one field, a string. A length below 128 is its own varint.
    let length =
        u8::try_from(service.len()).ok().filter(|length| *length < 128).context("the service's name is long")?;
    let message = [&[0, 0, 0, 0, length + 2, 0x0a, length], service.as_bytes()].concat();
    let request = Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header(CONTENT_TYPE, "application/grpc")
        .header(TE, "trailers")
        .header(USER_AGENT, PROBE_USER_AGENT)
        .body(Full::from(message))?;
    let body = Limited::new(send(address, request, true).await?.into_body(), 1024);
    let answer = body.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    ensure!(answer == SERVING, "the gRPC health check of {service:?} does not say SERVING");
    Ok(())
}

async fn connect(address: SocketAddr) -> anyhow::Result<TcpStream> {
    TcpStream::connect(address).await.with_context(|| format!("cannot connect to port {}", address.port()))
}

async fn send(address: SocketAddr, request: Request<Full<Bytes>>, h2c: bool) -> anyhow::Result<Response<Incoming>> {
    let stream = connect(address).await?;
    stream.set_nodelay(true)?;
    if h2c {
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    } else {
        let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok(sender.send_request(request).await?)
    }
}
