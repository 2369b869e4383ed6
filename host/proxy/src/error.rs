//! Why the proxy answers a request with an error, and the status for each cause.

use std::{error::Error, io, net::IpAddr, time::Duration};

use bytes::Bytes;
use ebb_kube::Key;
use ebb_net::http::{MAX_HEAD_BYTES, MAX_HEADERS, PARSER_HEAD_BYTES, PARSER_HEADERS};
use http::{
    HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS},
};

use crate::queue_budget::{MAX_QUEUED_BYTES, MAX_QUEUED_REQUESTS, OverBudget};

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the request needs one valid Host header")]
    BadHost,
    #[error("a request may have {MAX_HEADERS} headers, and {} KiB in them and its path", MAX_HEAD_BYTES >> 10)]
    HeadTooLarge,
    #[error("a request's path and query may have 65,534 bytes")]
    TargetTooLong,
    #[error("the request's line or one of its headers is not valid HTTP")]
    Malformed,
    #[error("the request's body is malformed or was cut short")]
    BadBody,
    #[error("the request's path has a segment `..`, which could lead out of its prefix")]
    DotSegment,
    #[error("CONNECT is not supported")]
    Connect,
    #[error("no Route serves this host here; `kubectl get routes -A` or `ebb status -A` lists the URLs")]
    UnknownHost,
    #[error("no path of this host's KIngress matches the request")]
    UnknownPath,
    #[error(
        "this port is only for gateways, and {0} is none; an operator can list one in allowed-gateways of config-network"
    )]
    NotGateway(IpAddr),
    #[error("{caller} is not admitted by {rule}")]
    CallerRefused { caller: String, rule: String },
    #[error("this Service admits only some callers, and the proxy cannot tell who is calling: {0}")]
    UnknownCaller(&'static str),
    #[error("the proxy cannot tell who is calling until it has read a new gateway's Service")]
    GatewaysUnknown,
    #[error("this Service lets nobody in until its annotations are corrected: {0}")]
    BadAccessRules(String),
    #[error("this Service needs a token in the header `Authorization: Bearer TOKEN`")]
    NoToken,
    #[error("the bearer token is refused: {0}")]
    BadToken(String),
    #[error("cannot check the bearer token: {0}")]
    IssuerDown(String),
    #[error("too many requests are waiting for the proxy to learn who sent them")]
    TooManyUnchecked,
    #[error("the request is over the rate limit of {limit}; try again in {} s", whole_seconds(*.wait))]
    RateLimited { limit: String, wait: Duration },
    #[error("the Service that is mapped to this host and path does not exist, or has no ready Revision")]
    NoAliasTarget,
    #[error("the request keeps coming back to this proxy; check the Service that the KIngress names")]
    Loop,
    #[error("the backend that the KIngress names does not exist")]
    NoBackend,
    #[error("the Revision that serves this host does not exist")]
    NoRevision,
    #[error("{MAX_QUEUED_REQUESTS} requests are already waiting for this Revision")]
    QueueFull,
    #[error(
        "the requests that wait for this Revision already hold its share of {} MiB, at most half",
        MAX_QUEUED_BYTES >> 20
    )]
    QueueTooLarge,
    #[error("the app has crashed, fails its probe or cannot start; `kubectl -n {} describe revision {}` says why", .0.namespace, .0.name)]
    Down(Key),
    #[error("the Revision has been waiting for a pod for over a minute")]
    NoPod,
    #[error("request timeout: no pod was free in time")]
    QueueTimeout,
    #[error("request timeout: the app did not answer in time")]
    ResponseTimeout,
    #[error("cannot connect to the app: {0}")]
    Unreachable(io::Error),
    #[error("the app gave no valid response: {0}")]
    Broken(hyper::Error),
    #[error("a response may have {PARSER_HEADERS} headers, and {} KiB in them", PARSER_HEAD_BYTES >> 10)]
    ResponseHeadTooLarge,
    #[error("the app's response is not valid HTTP/2, or has over {most} KiB of headers: {0}", most = PARSER_HEAD_BYTES >> 10)]
    Http2Violation(String),
}

impl From<hyper::Error> for RequestError {
    fn from(error: hyper::Error) -> Self {
        // h2 does not distinguish a head that is too large from other violations.
        let violation =
            error.source().and_then(|source| source.downcast_ref::<h2::Error>()).filter(|h2| h2.is_library());
        match violation {
            Some(violation) => Self::Http2Violation(violation.to_string()),
            None if error.is_parse_too_large() => Self::ResponseHeadTooLarge,
            None if is_upload_error(&error) => Self::BadBody,
            None => Self::Broken(error),
        }
    }
}

impl From<OverBudget> for RequestError {
    fn from(_: OverBudget) -> Self {
        Self::QueueTooLarge
    }
}

impl From<RequestError> for Response<Bytes> {
    fn from(error: RequestError) -> Self {
        let mut response = Response::new(format!("{error}\n").into());
        *response.status_mut() = match error {
            RequestError::BadHost | RequestError::Malformed | RequestError::BadBody | RequestError::DotSegment => {
                StatusCode::BAD_REQUEST
            }
            RequestError::TargetTooLong => StatusCode::URI_TOO_LONG,
            RequestError::HeadTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            RequestError::Connect => StatusCode::NOT_IMPLEMENTED,
            RequestError::UnknownHost | RequestError::UnknownPath => StatusCode::NOT_FOUND,
            RequestError::NoToken | RequestError::BadToken(_) => StatusCode::UNAUTHORIZED,
            RequestError::NotGateway(_)
            | RequestError::CallerRefused { .. }
            | RequestError::UnknownCaller(_)
            | RequestError::BadAccessRules(_) => StatusCode::FORBIDDEN,
            RequestError::RateLimited { .. } => StatusCode::TOO_MANY_REQUESTS,
            RequestError::Loop => StatusCode::LOOP_DETECTED,
            RequestError::NoBackend
            | RequestError::NoAliasTarget
            | RequestError::NoRevision
            | RequestError::GatewaysUnknown
            | RequestError::IssuerDown(_)
            | RequestError::TooManyUnchecked
            | RequestError::NoPod
            | RequestError::QueueFull
            | RequestError::QueueTooLarge
            | RequestError::Down(_) => StatusCode::SERVICE_UNAVAILABLE,
            RequestError::QueueTimeout | RequestError::ResponseTimeout => StatusCode::GATEWAY_TIMEOUT,
            RequestError::Unreachable(_)
            | RequestError::Broken(_)
            | RequestError::ResponseHeadTooLarge
            | RequestError::Http2Violation(_) => StatusCode::BAD_GATEWAY,
        };
        if let RequestError::RateLimited { wait, .. } = error {
            response.headers_mut().insert(RETRY_AFTER, whole_seconds(wait).into());
        }
        let challenge = match error {
            RequestError::NoToken => Some("Bearer"),
            RequestError::BadToken(_) => Some(r#"Bearer error="invalid_token""#),
            _ => None,
        };
        response.headers_mut().extend(challenge.map(|text| (WWW_AUTHENTICATE, HeaderValue::from_static(text))));
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
        response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        response
    }
}

/// Rounded up.
fn whole_seconds(wait: Duration) -> u64 {
    wait.as_secs() + u64::from(wait.subsec_nanos() > 0)
}

/// Whether sending a request failed because the client's body did, and not because of the app.
pub fn is_upload_error(error: &hyper::Error) -> bool {
    error.is_user() && error.source().is_some_and(|source| source.is::<io::Error>())
}
