//! Handles a request for `ebb.dev/health-path`. It wakes nothing, joins no queue and does not count as load.

use std::{sync::Arc, time::Duration};

use ebb_api::routing::RoutingRules;
use http::{
    HeaderValue, Method, Response, Version,
    header::{CACHE_CONTROL, CONTENT_TYPE},
    uri::Authority,
};
use tokio::time::{Instant, timeout_at};

use crate::{
    backend::Backend,
    body::Body,
    endpoint::SendError,
    error::RequestError,
    headers,
    proxy::Proxy,
    relay::{Deadlines, relay},
    response_guard::ResponseGuard,
    upload::OutgoingRequest,
};

/// For a check's turn and its whole response.
const CHECK_TIMEOUT: Duration = Duration::from_secs(10);

pub fn is_check(rules: &RoutingRules, request: &OutgoingRequest) -> bool {
    rules.health_path.as_deref() == Some(request.head.uri.path())
        && matches!(request.head.method, Method::GET | Method::HEAD)
        && !request.has_body()
}

/// The app answers if it is awake. It gets one check at a time, since no limit and no scaling applies to them.
pub async fn respond(
    proxy: &Proxy,
    backend: &Arc<Backend>,
    request: &mut OutgoingRequest,
    authority: &Authority,
    guard: ResponseGuard,
) -> Result<Response<Body>, RequestError> {
    let end = Instant::now() + CHECK_TIMEOUT;
    let lease = timeout_at(end, backend.acquire_for_check()).await.map_err(|_| RequestError::ResponseTimeout)?;
    let Some(lease) = lease? else {
        let mut response = Response::new(Body::Whole("healthy, with no pod awake\n".into()));
        let fields = [(CONTENT_TYPE, "text/plain; charset=utf-8"), (CACHE_CONTROL, "no-store")];
        response.headers_mut().extend(fields.map(|(name, value)| (name, HeaderValue::from_static(value))));
        return Ok(response);
    };
    headers::set_protocol(request, authority, backend.settings.h2c)?;
    let (mut response, exchange) =
        match timeout_at(end, lease.instance.endpoint.send(request, &proxy.descriptors)).await {
            Ok(Ok(sent)) => sent,
            Ok(Err(SendError::Unreachable(error))) => return Err(RequestError::Unreachable(error)),
            Ok(Err(SendError::Broken(error))) => return Err(error.into()),
            Err(_) => return Err(RequestError::ResponseTimeout),
        };
    *response.version_mut() = Version::HTTP_11;
    headers::strip_hop_by_hop(response.headers_mut());
    relay(response, exchange, Some(lease), Deadlines { start: end, end, idle: None }, guard).await
}
