//! The routes that ask for no token, such as the kubelet's. They have a listener of their own, which serves no app.

use axum::{
    Router,
    http::StatusCode,
    routing::{MethodRouter, get},
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub fn serve(listener: TcpListener, ready: CancellationToken, metrics: MethodRouter) {
    let status = move || std::future::ready(ready.is_cancelled().then_some(()).ok_or(StatusCode::SERVICE_UNAVAILABLE));
    let routes = Router::new().route("/ready", get(status)).route("/alive", get(async || ()));
    let server = axum::serve(listener, routes.route("/metrics", metrics));
    tokio::spawn(ebb_kube::exit_on_panic("the server of health", server.into_future()));
}

/// No redirect, as a client that followed one might go on sending its token here in plain HTTP.
pub fn metrics_elsewhere(port: u16) -> MethodRouter {
    let message = format!(
        "/metrics is on port {port}, over HTTPS, and needs a bearer token with the ClusterRole ebb-metrics-reader\n"
    );
    get((StatusCode::NOT_FOUND, message))
}
