//! Answers the kubelet's probes.

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use ebb_link::runner::{LIVE_PATH, READY_PATH};
use http::{Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;

use super::runner::SharedRunner;

pub async fn serve(listener: TcpListener, runner: Arc<SharedRunner>) -> Infallible {
    loop {
        let ((stream, _), runner) = (ebb_net::accept(&listener).await, runner.clone());
        let service = service_fn(move |request: Request<Incoming>| {
            let mut response = Response::new(Empty::<Bytes>::new());
            *response.status_mut() = match request.uri().path() {
                READY_PATH if !runner.is_ready() => StatusCode::SERVICE_UNAVAILABLE,
                READY_PATH | LIVE_PATH => StatusCode::OK,
                _ => StatusCode::NOT_FOUND,
            };
            async { Ok::<_, Infallible>(response) }
        });
        let mut server = http1::Builder::new();
        tokio::spawn(server.keep_alive(false).timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service));
    }
}
