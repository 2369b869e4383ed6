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
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};
use tokio_rustls::TlsConnector;

/// Apps leave requests from `kube-probe` out of their logs.
const PROBE_USER_AGENT: &str = "kube-probe/ebb";

/// A `grpc.health.v1.HealthCheckResponse` that says SERVING, after gRPC's five bytes of framing.
const SERVING: &[u8] = &[0, 0, 0, 0, 2, 0x08, 1];

#[derive(Clone, Copy, PartialEq)]
enum Protocol {
    Http1,
    Https,
    H2c,
}

/// The caller has just seen `host` accept a connection on `app_port`, so a TCP probe of that port passes at once.
pub async fn run(probe: &Probe, host: IpAddr, app_port: u16) -> anyhow::Result<()> {
    match probe.action == Action::Tcp && probe.port == app_port {
        true => Ok(()),
        false => run_directly(probe, host, false).await,
    }
}

/// With `is_https`, an HTTP probe uses TLS, and like the kubelet's it accepts any certificate.
pub async fn run_directly(probe: &Probe, host: IpAddr, is_https: bool) -> anyhow::Result<()> {
    let address = SocketAddr::new(host, probe.port);
    match &probe.action {
        Action::Tcp => connect(address).await.map(drop),
        Action::Http { path, headers, .. } if is_https => http(address, path, headers, Protocol::Https).await,
        Action::Http { path, headers, h2c: true } => http(address, path, headers, Protocol::H2c).await,
        Action::Http { path, headers, .. } => http(address, path, headers, Protocol::Http1).await,
        Action::Grpc { service } => grpc(address, service).await,
    }
}

async fn http(address: SocketAddr, path: &str, headers: &[(String, String)], protocol: Protocol) -> anyhow::Result<()> {
    let slash = if path.starts_with('/') { "" } else { "/" };
    let origin = if protocol == Protocol::H2c { format!("http://{address}") } else { String::new() };
    let mut request = Request::get(format!("{origin}{slash}{path}")).body(Full::default())?;
    for (name, value) in headers {
        request.headers_mut().append(HeaderName::try_from(name)?, value.parse()?);
    }
    for (name, value) in [(HOST, address.to_string().as_str()), (USER_AGENT, PROBE_USER_AGENT), (ACCEPT, "*/*")] {
        request.headers_mut().entry(name).or_insert(value.parse()?);
    }
    let status = send(address, request, protocol).await?.status();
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
    let body = Limited::new(send(address, request, Protocol::H2c).await?.into_body(), 1024);
    let answer = body.collect().await.map_err(anyhow::Error::from_boxed)?.to_bytes();
    ensure!(answer == SERVING, "the gRPC health check of {service:?} does not say SERVING");
    Ok(())
}

async fn connect(address: SocketAddr) -> anyhow::Result<TcpStream> {
    TcpStream::connect(address).await.with_context(|| format!("cannot connect to port {}", address.port()))
}

async fn send(
    address: SocketAddr,
    request: Request<Full<Bytes>>,
    protocol: Protocol,
) -> anyhow::Result<Response<Incoming>> {
    let stream = connect(address).await?;
    stream.set_nodelay(true)?;
    match protocol {
        Protocol::Http1 => send_http1(stream, request).await,
        Protocol::Https => {
            let connector = TlsConnector::from(ebb_net::tls::unverified_client()?);
            send_http1(connector.connect(address.ip().into(), stream).await?, request).await
        }
        Protocol::H2c => {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(sender.send_request(request).await?)
        }
    }
}

async fn send_http1(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
) -> anyhow::Result<Response<Incoming>> {
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}
