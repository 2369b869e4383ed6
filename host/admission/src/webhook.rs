//! The webhooks: defaults at `/mutate`, every fault at `/validate`, and the older version at `/v1alpha1` and `/convert`.

use std::{net::IpAddr, sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    body::Body,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
    conversion::ConversionRequest,
};
use rustls::{NamedGroup, ServerConfig, server::ResolvesServerCert};
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::spawn_blocking,
    time::{Instant, timeout, timeout_at},
};
use tokio_rustls::TlsAcceptor;
use tower::Layer;

use crate::{
    body::{Bodies, Refusal, bad_request},
    certificate::Certificates,
    conversion,
    review::Reviewer,
};

/// The API server waits 30 seconds. A review that is this old goes on without the answers that it lacks.
const REVIEW_TIMEOUT: Duration = Duration::from_secs(25);

/// Any pod can reach the webhook. This leaves blocking threads and sandbox slots for the other loops.
const CONCURRENT_REVIEWS: usize = 8;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Longer than the API server keeps a connection that it has opened and then not needed.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

type Phase = fn(&Reviewer, &AdmissionRequest<DynamicObject>) -> AdmissionResponse;

struct Webhook {
    reviewer: Reviewer,
    bodies: Bodies,
}

/// The future never ends.
///
/// Each connection serves one call. The API server would otherwise go on using its connections to a replica that has
/// frozen or lost its node, also after that has left the Service's endpoints, and each of them would fail a write.
pub fn serve(
    listener: TcpListener,
    certificates: Arc<Certificates>,
    reviewer: Reviewer,
) -> anyhow::Result<impl Future<Output = ()>> {
    let tls = TlsAcceptor::from(Arc::new(tls_config(certificates)?));
    let router = Router::new()
        .route("/mutate", post(|state, peer, body| review(state, peer, body, Reviewer::mutate)))
        .route("/validate", post(|state, peer, body| review(state, peer, body, Reviewer::validate)))
        .route("/v1alpha1", post(|state, peer, body| review(state, peer, body, conversion::admit)))
        .route("/convert", post(convert))
        .with_state(Arc::new(Webhook { reviewer, bodies: Bodies::default() }));

    Ok(async move {
        loop {
            let (stream, peer) = ebb_net::accept(&listener).await;
            let service = TowerToHyperService::new(Extension(peer.ip()).layer(router.clone()));
            let tls = tls.clone();
            tokio::spawn(async move {
                let stream = TokioIo::new(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
                let mut server = http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).keep_alive(false);
                anyhow::Ok(server.serve_connection(stream, service).await?)
            });
        }
    })
}

/// Every call has a handshake, so it is kept short.
fn tls_config(certificates: Arc<dyn ResolvesServerCert>) -> Result<ServerConfig, rustls::Error> {
    let mut provider = Arc::unwrap_or_clone(ebb_net::tls::provider());
    // rustls would choose P-384. That is far slower than the others, and takes a further round trip, since the API
    // server sends no key share for it.
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let builder = ServerConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions()?;
    let mut config = builder.with_no_client_auth().with_cert_resolver(certificates);
    // The API server resumes no session.
    config.send_tls13_tickets = 0;
    Ok(config)
}

async fn review(
    State(webhook): State<Arc<Webhook>>,
    Extension(peer): Extension<IpAddr>,
    body: Body,
    phase: Phase,
) -> Result<Response, Refusal> {
    let (deadline, reviewer) = (Instant::now() + REVIEW_TIMEOUT, Arc::new(webhook.reviewer.for_request()));
    let body = Arc::new(webhook.bodies.read(peer, body).await?);
    loop {
        let (attempt, body) = (reviewer.clone(), body.clone());
        let response = blocking(move || {
            let request = body.parse::<AdmissionReview<DynamicObject>>()?.try_into().map_err(bad_request)?;
            let mut response = phase(&attempt, &request);
            conversion::reword(&request, &mut response);
            Ok(Json(response.into_review()).into_response())
        });
        let response = response.await?;
        if !timeout_at(deadline, reviewer.call_plugins()).await.unwrap_or(true) {
            return Ok(response);
        }
    }
}

async fn convert(
    State(webhook): State<Arc<Webhook>>,
    Extension(peer): Extension<IpAddr>,
    body: Body,
) -> Result<Response, Refusal> {
    let body = webhook.bodies.read(peer, body).await?;
    blocking(move || {
        let request = ConversionRequest::from_review(body.parse()?).map_err(bad_request)?;
        Ok(Json(conversion::convert(request).into_review()).into_response())
    })
    .await
}

async fn blocking(work: impl FnOnce() -> Result<Response, Refusal> + Send + 'static) -> Result<Response, Refusal> {
    static THREADS: Semaphore = Semaphore::const_new(CONCURRENT_REVIEWS);
    let permit = THREADS.acquire().await;
    let work = move || {
        let _held = permit;
        work()
    };
    spawn_blocking(work).await.map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?
}

#[cfg(test)]
mod tests {
    use rustls::{
        ClientConfig, HandshakeKind, RootCertStore,
        pki_types::PrivateKeyDer,
        sign::{CertifiedKey, SingleCertAndKey},
    };
    use tokio_rustls::TlsConnector;

    use super::*;

    #[tokio::test]
    async fn handshake_takes_the_key_share_that_the_api_server_sends() {
        let issued = rcgen::generate_simple_self_signed(["webhook".to_owned()]).unwrap();
        let (certificate, key) = (issued.cert.der(), PrivateKeyDer::Pkcs8(issued.signing_key.serialize_der().into()));
        let key = CertifiedKey::from_der(vec![certificate.clone()], key, &ebb_net::tls::provider()).unwrap();
        let server = TlsAcceptor::from(Arc::new(tls_config(Arc::new(SingleCertAndKey::from(key))).unwrap()));
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone()).unwrap();

        // In FIPS mode, Go has P-256 first. Either way it also offers P-384.
        for first in [NamedGroup::X25519, NamedGroup::secp256r1] {
            let mut provider = Arc::unwrap_or_clone(ebb_net::tls::provider());
            provider.kx_groups.sort_by_key(|group| group.name() != first);
            let client = ClientConfig::builder_with_provider(provider.into()).with_safe_default_protocol_versions();
            let client = client.unwrap().with_root_certificates(roots.clone()).with_no_client_auth();
            let (near, far) = tokio::io::duplex(1 << 16);
            let connect = TlsConnector::from(Arc::new(client)).connect("webhook".try_into().unwrap(), near);
            let (stream, _server) = tokio::try_join!(connect, server.accept(far)).unwrap();
            let connection = stream.get_ref().1;
            assert_eq!(connection.handshake_kind(), Some(HandshakeKind::Full));
            assert_eq!(connection.negotiated_key_exchange_group().unwrap().name(), first);
        }
    }
}
