//! Serves `/metrics`.

mod access;
mod certificate;
mod limits;
#[cfg(test)]
mod tests;

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Extension, Router,
    extract::{Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{ACCEPT_ENCODING, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE},
    },
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::{MethodRouter, get},
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use kube::Client;
use tokio::{net::TcpListener, sync::Mutex, task::spawn_blocking, time::timeout};
use tokio_rustls::TlsAcceptor;
use tower::Layer;

use self::{
    access::{Access, PATH, Refusal},
    certificate::Certificate,
};
use crate::{Telemetry, metrics};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the usual intervals between scrapes.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// This also bounds a token.
const MAX_HEAD_BYTES: usize = 32 << 10;

/// Answers every caller.
pub fn route(telemetry: Arc<Telemetry>) -> MethodRouter {
    // Scrapes run one at a time, so that they cannot take all the threads.
    let telemetry = Arc::new(Mutex::new(telemetry));
    get(move |peer: Option<Extension<IpAddr>>, headers: HeaderMap| async move {
        let (telemetry, is_gzip) = (telemetry.lock_owned().await, accepts_gzip(&headers));
        let body = spawn_blocking(move || {
            let snapshot = telemetry.scrape(peer.map(|Extension(peer)| peer));
            if is_gzip { snapshot.into_gzip().ok() } else { Some(snapshot.into_text().into()) }
        });
        let body = body.await.ok().flatten().ok_or(StatusCode::INTERNAL_SERVER_ERROR);
        let encoding = is_gzip.then_some([(CONTENT_ENCODING, "gzip")]);
        body.map(|body| ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], encoding, body))
    })
}

/// A caller that gives gzip a weight gets plain text, which every caller takes.
fn accepts_gzip(headers: &HeaderMap) -> bool {
    let lists = headers.get_all(ACCEPT_ENCODING).iter().filter_map(|list| list.to_str().ok());
    lists.flat_map(|list| list.split(',')).any(|coding| coding.trim().eq_ignore_ascii_case("gzip"))
}

/// Answers the callers whom the API server allows. The future never ends.
pub fn serve_https(
    listener: TcpListener,
    client: Client,
    telemetry: Arc<Telemetry>,
) -> anyhow::Result<impl Future<Output = ()>> {
    let certificate = Arc::new(Certificate::default());
    let tls =
        rustls::ServerConfig::builder_with_provider(ebb_net::tls::provider()).with_safe_default_protocol_versions()?;
    let tls = TlsAcceptor::from(Arc::new(tls.with_no_client_auth().with_cert_resolver(certificate.clone())));
    let access = from_fn_with_state(Arc::new(Access::new(client.clone())), check_access);
    let router = Router::new().route(PATH, route(telemetry).route_layer(access));
    Ok(async move {
        tokio::join!(certificate.watch(&client), accept(listener, tls, router));
    })
}

async fn accept(listener: TcpListener, tls: TlsAcceptor, router: Router) {
    loop {
        let (stream, peer) = ebb_net::accept(&listener).await;
        let (tls, service) = (tls.clone(), TowerToHyperService::new(Extension(peer.ip()).layer(router.clone())));
        tokio::spawn(async move {
            let stream = TokioIo::new(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
            let mut server = http1::Builder::new();
            server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEAD_BYTES);
            anyhow::Ok(server.serve_connection(stream, service).await?)
        });
    }
}

async fn check_access(
    State(access): State<Arc<Access>>,
    Extension(peer): Extension<IpAddr>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let (_, token) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or(Refusal::NoToken)?;
    access.check(peer, token.trim()).await?;
    Ok(next.run(request).await)
}
