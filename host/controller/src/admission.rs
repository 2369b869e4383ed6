//! The webhooks: defaults at `/mutate`, every fault at `/validate`, and the older version at `/v1alpha1` and `/convert`.

mod certificate;
mod conversion;
mod definitions;
mod review;

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::StatusCode,
    routing::post,
};
pub use certificate::Certificates;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse, AdmissionReview},
};
pub use review::Reviewer;
use tokio::{
    net::TcpListener,
    task::spawn_blocking,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

/// An object and its old version, each within the API server's limit of 3 MiB.
const MAX_REVIEW_BYTES: usize = 7 << 20;

/// The API server may send a whole list at once.
const MAX_CONVERSION_BYTES: usize = 64 << 20;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Longer than the API server keeps an idle connection.
const IDLE: Duration = Duration::from_secs(120);

/// A stopping replica answers for this long, while its endpoint is withdrawn.
const WITHDRAWAL: Duration = Duration::from_secs(3);

type Review = Json<AdmissionReview<DynamicObject>>;
type Phase = fn(&Reviewer, &AdmissionRequest<DynamicObject>) -> AdmissionResponse;

pub async fn serve(
    listener: TcpListener,
    certificates: Arc<Certificates>,
    reviewer: Reviewer,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let tls = rustls::ServerConfig::builder_with_provider(crate::crypto()).with_safe_default_protocol_versions()?;
    let tls = TlsAcceptor::from(Arc::new(tls.with_no_client_auth().with_cert_resolver(certificates)));
    let router = Router::new()
        .route("/mutate", post(|state, review| answer(state, review, Reviewer::mutate)))
        .route("/validate", post(|state, review| answer(state, review, Reviewer::validate)))
        .route("/v1alpha1", post(|state, review| answer(state, review, conversion::admit)))
        .route("/convert", post(conversion::answer).layer(DefaultBodyLimit::max(MAX_CONVERSION_BYTES)))
        .layer(DefaultBodyLimit::max(MAX_REVIEW_BYTES))
        .with_state(Arc::new(reviewer));

    let accept = async {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            let (tls, service, stop) = (tls.clone(), TowerToHyperService::new(router.clone()), stop.clone());
            tokio::spawn(async move {
                stream.set_nodelay(true)?;
                let stream = TokioIo::new(timeout(HANDSHAKE_TIMEOUT, tls.accept(stream)).await??);
                let mut server = http1::Builder::new();
                server.timer(TokioTimer::new()).header_read_timeout(IDLE).keep_alive(!stop.is_cancelled());
                let was_stopping = stop.is_cancelled();
                let mut connection = std::pin::pin!(server.serve_connection(stream, service));
                tokio::select! {
                    result = &mut connection => return anyhow::Ok(result?),
                    () = stop.cancelled(), if !was_stopping => connection.as_mut().graceful_shutdown(),
                }
                Ok(connection.await?)
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = async { stop.cancelled().await; sleep(WITHDRAWAL).await } => {}
    }
    Ok(())
}

async fn answer(
    State(reviewer): State<Arc<Reviewer>>,
    Json(review): Review,
    phase: Phase,
) -> Result<Review, StatusCode> {
    let request = review.try_into().map_err(|_| StatusCode::BAD_REQUEST)?;
    let response = spawn_blocking(move || {
        let mut response = phase(&reviewer, &request);
        conversion::reword(&request, &mut response);
        response
    })
    .await;
    Ok(Json(response.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?.into_review()))
}
