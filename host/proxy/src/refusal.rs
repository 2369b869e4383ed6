//! The answers that come from the proxy and not from an app.

use std::io;

use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
};

use crate::{
    backend::MAX_QUEUE,
    body::Body,
    headers::{MAX_HEAD_BYTES, MAX_HEADERS},
};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the request needs one valid Host header")]
    BadHost,
    #[error("a request may have {MAX_HEADERS} headers, and {} KiB in them and its path", MAX_HEAD_BYTES >> 10)]
    HeadTooLarge,
    #[error("CONNECT is not supported")]
    Connect,
    #[error("no Route serves this host here; `kubectl get routes -A` or `ebb status -A` lists the URLs")]
    UnknownHost,
    #[error("no path of this host's KIngress matches the request")]
    UnknownPath,
    #[error("the request keeps coming back to this proxy; check the Service that the KIngress names")]
    Loop,
    #[error("the backend that the KIngress names does not exist")]
    NoBackend,
    #[error("the Revision that serves this host does not exist")]
    NoRevision,
    #[error("{MAX_QUEUE} requests are already waiting for this Revision")]
    QueueFull,
    #[error("request timeout: no pod was free in time")]
    NoPodInTime,
    #[error("request timeout: the app did not answer in time")]
    NoAnswerInTime,
    #[error("cannot connect to the app: {0}")]
    Unreachable(io::Error),
    #[error("the app gave no valid response: {0}")]
    Broken(hyper::Error),
}

impl From<Refusal> for Response<Body> {
    fn from(refusal: Refusal) -> Self {
        let mut response = Response::new(Body::Whole(format!("{refusal}\n").into()));
        *response.status_mut() = match refusal {
            Refusal::BadHost => StatusCode::BAD_REQUEST,
            Refusal::HeadTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Refusal::Connect => StatusCode::NOT_IMPLEMENTED,
            Refusal::UnknownHost | Refusal::UnknownPath => StatusCode::NOT_FOUND,
            Refusal::Loop => StatusCode::LOOP_DETECTED,
            Refusal::NoBackend | Refusal::NoRevision | Refusal::QueueFull => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::NoPodInTime | Refusal::NoAnswerInTime => StatusCode::GATEWAY_TIMEOUT,
            Refusal::Unreachable(_) | Refusal::Broken(_) => StatusCode::BAD_GATEWAY,
        };
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}
