//! The API's port, which takes TLS and a bearer token.

use std::{convert::Infallible, sync::Arc, time::Duration};

use axum::{body::Body, response::IntoResponse};
use http::{Request, StatusCode};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::apiserver::{credential::Credential, error::ApiError, router::Router, store::Caller};

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, credential: Arc<Credential>, router: Arc<Router>) {
    let mut connections = JoinSet::new();
    loop {
        let (stream, _) = ebb_net::accept(&listener).await;
        connections.spawn(serve_connection(stream, credential.clone(), router.clone()));
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_connection(stream: TcpStream, credential: Arc<Credential>, router: Arc<Router>) -> anyhow::Result<()> {
    let stream = tokio::time::timeout(TLS_HANDSHAKE_TIMEOUT, credential.tls.accept(stream)).await??;
    let service = service_fn(|request: Request<Incoming>| {
        let (is_authenticated, router) = (credential.authenticates(request.headers()), router.clone());
        async move {
            Ok::<_, Infallible>(if is_authenticated {
                router.handle(Caller::User, request.map(Body::new)).await
            } else {
                ApiError::new(StatusCode::UNAUTHORIZED, "use the kubeconfig in ebb's data directory").into_response()
            })
        }
    });
    Ok(http1::Builder::new().timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service).await?)
}
