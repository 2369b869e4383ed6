//! Handles one request: routes it, sends it to an app, and relays the response.

mod access;
mod health_check;
mod revision;

use std::{sync::Arc, time::Duration};

use ebb_net::Backoff;
use http::{HeaderName, Method, Response, StatusCode, Version, header::SET_COOKIE, request::Parts};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use tokio::time::Instant;

use self::revision::{RevisionSender, Sent};
use crate::{
    backend::{Backend, Settings},
    body::Body,
    client::Client,
    endpoint::{Endpoint, Exchange, SendError},
    error::RequestError,
    grpc, handover, headers,
    hosts::Destination,
    listener_role::ListenerRole,
    rate_limit::CHARGES,
    relay::{Deadlines, relay},
    response_guard::ResponseGuard,
    routing::{self, Routed},
    tracker::{RequestTracker, Timing},
    tunnel,
    upload::OutgoingRequest,
};

/// For connecting to a plain Service.
const SERVICE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(150), Duration::from_millis(600));
const MAX_SERVICE_RETRIES: u32 = 3;

/// A KIngress sets no timeout.
const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 3600);

/// Counts the times that a request has gone to a plain Service, which may lead back here.
const HOPS: &str = "ebb-hops";
const MAX_HOPS: u32 = 16;

pub async fn handle(client: &Client, request: &mut OutgoingRequest, guard: ResponseGuard) -> Response<Body> {
    let (mut tracker, is_call) = (RequestTracker::begin(client, &request.head), grpc::is_call(&request.head));
    let mut response = forward(client, request, &mut tracker, guard).await.unwrap_or_else(|error| {
        tracing::debug!("refused a request: {error}");
        let mut refusal = Response::from(error);
        if is_call {
            grpc::convert_refusal(&mut refusal);
        }
        refusal.map(Body::Whole)
    });
    tracker.set_status(client, response.status());
    if client.role != ListenerRole::Peer {
        grpc::finish_refusal(&mut response, is_call);
    }
    response.body_mut().track(tracker);
    response
}

async fn forward(
    client: &Client,
    request: &mut OutgoingRequest,
    tracker: &mut RequestTracker,
    guard: ResponseGuard,
) -> Result<Response<Body>, RequestError> {
    let (arrived, head) = (tracker.arrived, &mut request.head);
    if head.method == Method::CONNECT {
        return Err(RequestError::Connect);
    }
    // A peer has already checked the size and the caller, and has added headers since.
    if client.role != ListenerRole::Peer {
        headers::check_size(head)?;
    } else if !head.headers.contains_key(headers::REVISION) {
        return Ok(answer_peer(client, head));
    }
    let mut authority = headers::authority(head)?;
    let upgrade = headers::strip_request_hop_by_hop(head).then(|| head.extensions.remove::<OnUpgrade>()).flatten();
    let (mut timing, mut set_cookie) = (Timing::Admitted { since: arrived }, None);
    let destination = if client.role == ListenerRole::Peer {
        let backend = take_backend_from_header(client, head).ok_or(RequestError::NoRevision)?;
        let waited = take_number(head, headers::QUEUED_MS).map(Duration::from_millis);
        if let Some(since) = waited.and_then(|waited| arrived.checked_sub(waited)) {
            timing = Timing::Waiting { since };
        }
        request.affinity = take_number(head, headers::AFFINITY);
        Destination::Revision(backend)
    } else {
        let routed = match routing::route(client, head, &mut authority)? {
            Ok(routed) => routed,
            Err(refusal) => {
                let routed = Box::pin(access::reconsider(client, request, &mut authority, tracker, refusal)).await?;
                timing = Timing::Admitted { since: Instant::now() };
                routed
            }
        };
        match routed {
            Routed::Open(destination) => destination,
            Routed::Conditional(backend, conditions) => {
                let (proxy, rules) = (&client.proxy, conditions.rules.as_deref());
                tracker.backend = Some(backend.clone());
                if let Some(rule) = &conditions.token {
                    Box::pin(access::authenticate(proxy, &backend, request, rule)).await?;
                }
                if upgrade.is_none() && rules.is_some_and(|route| health_check::is_check(&route.rules, request)) {
                    tracker.is_probe = true;
                    return Box::pin(health_check::respond(proxy, &backend, request, &authority, guard)).await;
                }
                if let Some(rules) = rules.filter(|route| !route.rules.rate_limits.is_empty()) {
                    Box::pin(proxy.rate_limiter.admit(
                        rules,
                        conditions.client,
                        &request.head.headers,
                        &proxy.descriptors,
                    ))
                    .await?;
                }
                (request.affinity, set_cookie) = (conditions.affinity, conditions.set_cookie);
                timing = Timing::Admitted { since: Instant::now() };
                Destination::Revision(backend)
            }
            Routed::Answered(response) => {
                // Routing itself answers only probes, with 200, and redirects.
                tracker.is_probe = response.status() == StatusCode::OK;
                return Ok(response);
            }
        }
    };
    if let Some(detail) = &mut tracker.detail {
        detail.propagate_trace(&mut request.head.headers);
    }

    let (mut response, exchange, lease, deadlines) = match destination {
        Destination::Revision(mut backend) => loop {
            let chosen = &*tracker.backend.insert(backend);
            let Settings { h2c, start_timeout, timeout, idle_timeout: idle, .. } = chosen.settings;
            headers::set_protocol(request, &authority, h2c && upgrade.is_none())?;
            let deadlines = Deadlines { start: arrived + start_timeout, end: arrived + timeout, idle };
            tracker.timing = timing;
            let sender = RevisionSender { client, backend: chosen, authority: &authority, arrived };
            match sender.send(request, &mut tracker.timing, &mut tracker.detail).await? {
                Sent::Answered(response, exchange, lease) => break (response, exchange, lease, deadlines),
                // No count of the successor's pods would have shortened the wait so far.
                Sent::Moved(successor) => (backend, timing) = (successor, Timing::Admitted { since: Instant::now() }),
            }
        },
        Destination::Service { endpoint, h2c } => {
            headers::set_protocol(request, &authority, h2c && upgrade.is_none())?;
            // Boxed, because every request's future would otherwise carry the room for it.
            let (response, exchange) = Box::pin(send_to_service(client, &endpoint, request)).await?;
            (response, exchange, None, Deadlines { start: arrived + NO_TIMEOUT, end: arrived + NO_TIMEOUT, idle: None })
        }
    };
    *response.version_mut() = Version::HTTP_11;
    set_cookie.map(|cookie| response.headers_mut().append(SET_COOKIE, cookie));
    match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(upgrade) => {
            let ends = [upgrade, hyper::upgrade::on(&mut response)];
            client.proxy.connections.spawn(tunnel::run(ends, exchange, lease, deadlines));
            Ok(response.map(|_| Body::default()))
        }
        None => {
            headers::strip_hop_by_hop(response.headers_mut());
            relay(response, exchange, lease, deadlines, guard).await
        }
    }
}

fn take_backend_from_header(client: &Client, head: &mut Parts) -> Option<Arc<Backend>> {
    client.proxy.backend_named(head.headers.remove(headers::REVISION)?.to_str().ok()?)
}

fn take_number(head: &mut Parts, name: HeaderName) -> Option<u64> {
    head.headers.remove(name)?.to_str().ok()?.parse().ok()
}

/// For a question of another proxy's own, as against a request that it forwards.
fn answer_peer(client: &Client, head: &Parts) -> Response<Body> {
    let Some(question) = head.headers.get(CHARGES) else { return handover::respond(&client.proxy, head) };
    let mut response = Response::new(Body::default());
    response.headers_mut().extend(client.proxy.rate_limiter.answer(question).map(|answer| (CHARGES, answer)));
    response
}

async fn send_to_service(
    client: &Client,
    endpoint: &Arc<Endpoint>,
    request: &mut OutgoingRequest,
) -> Result<(Response<Incoming>, Exchange), RequestError> {
    let headers = &mut request.head.headers;
    let hops = headers.get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()).unwrap_or(0_u32);
    if hops >= MAX_HOPS {
        return Err(RequestError::Loop);
    }
    headers.insert(HOPS, (hops + 1).into());
    let mut backoff = SERVICE_BACKOFF;
    loop {
        match endpoint.send(request, &client.proxy.descriptors).await {
            Ok(sent) => return Ok(sent),
            Err(SendError::Broken(error)) => return Err(error.into()),
            Err(SendError::Unreachable(error)) if backoff.failures() == MAX_SERVICE_RETRIES => {
                return Err(RequestError::Unreachable(error));
            }
            Err(SendError::Unreachable(_)) => backoff.wait().await,
        }
    }
}
