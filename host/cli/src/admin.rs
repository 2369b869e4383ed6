//! The routes for the kubelet and for Prometheus. They have a listener of their own, which serves no app.

use std::sync::Arc;

use axum::{
    Router,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use ebb_telemetry::{Telemetry, metrics};
use tokio::{net::TcpListener, sync::Mutex, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

pub fn serve(listener: TcpListener, ready: CancellationToken, telemetry: Arc<Telemetry>) {
    let status = move || std::future::ready(ready.is_cancelled().then_some(()).ok_or(StatusCode::SERVICE_UNAVAILABLE));
    // Any pod can reach this port, so scrapes run one at a time and cannot take all the threads.
    let telemetry = Arc::new(Mutex::new(telemetry));
    let scrape = move || async move {
        let telemetry = telemetry.lock_owned().await;
        let text = spawn_blocking(move || telemetry.scrape()).await.map_err(|_| StatusCode::INTERNAL_SERVER_ERROR);
        text.map(|text| ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], text))
    };
    let routes = Router::new().route("/ready", get(status)).route("/alive", get(async || ()));
    let server = axum::serve(listener, routes.route("/metrics", get(scrape)));
    tokio::spawn(ebb_kube::exit_on_panic("the server of metrics and health", server.into_future()));
}
