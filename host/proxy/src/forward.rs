//! One request's way from a client to a pod, and its response's way back.

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    backend::{Backend, Lease, Settings},
    body::{self, Body, Deadlines},
    connection::{Answering, Client},
    endpoint::{Endpoint, Exchange, Failure},
    handover, headers,
    hosts::Destination,
    listener::Side,
    passage::{Detail, Passage},
    refusal::Refusal,
    routing, tunnel,
};

/// With the pauses of an endpoint that fails, this comes to about ten seconds.
const MAX_ATTEMPTS: u32 = 8;

/// Between the attempts to connect to a plain Service.
const PLAIN_PAUSES: [Duration; 3] =
    [Duration::from_millis(150), Duration::from_millis(300), Duration::from_millis(600)];

/// A KIngress sets no timeout.
const UNLIMITED: Duration = Duration::from_secs(365 * 24 * 3600);

/// Counts the times that a request has gone to a plain Service, which may lead back here.
const HOPS: &str = "ebb-hops";
const MAX_HOPS: u32 = 16;

pub async fn answer(client: &Client, request: Request<Incoming>, answering: Answering) -> Response<Body> {
    let mut passage = Passage::begin(client, &request);
    let mut response = forward(client, request, &mut passage, answering).await.unwrap_or_else(|refusal| {
        tracing::debug!("refused a request: {refusal}");
        refusal.into()
    });
    passage.answer(client, &mut response);
    response
}

async fn forward(
    client: &Client,
    mut request: Request<Incoming>,
    passage: &mut Passage,
    answering: Answering,
) -> Result<Response<Body>, Refusal> {
    let arrived = passage.arrived;
    if request.method() == Method::CONNECT {
        return Err(Refusal::Connect);
    }
    // Another proxy has checked the request, and added to it.
    if client.side != Side::Peer {
        headers::check_size(&request)?;
    } else if !request.headers().contains_key(headers::REVISION) {
        return Ok(handover::answer(&client.proxy, request.uri().path()));
    }
    let mut authority = headers::authority(&request)?;
    let upgrade = headers::detach_request(&mut request).then(|| hyper::upgrade::on(&mut request));
    let destination = if client.side == Side::Peer {
        Destination::Revision(chosen_by_peer(client, &mut request).ok_or(Refusal::NoRevision)?)
    } else {
        match routing::direct(client, &mut request, &mut authority)? {
            Continue(destination) => destination,
            Break(response) => {
                // The other answer from here is a redirect.
                passage.is_probe = response.status() == StatusCode::OK;
                return Ok(response);
            }
        }
    };
    if let Some(detail) = &mut passage.detail {
        detail.pass_on(request.headers_mut());
    }

    let (mut response, exchange, lease, deadlines) = match destination {
        Destination::Revision(backend) => {
            let (backend, detail) = (passage.backend.insert(backend), &mut passage.detail);
            headers::reframe(&mut request, authority, backend.settings.h2c && upgrade.is_none())?;
            let Settings { start_timeout, timeout, idle_timeout: idle, .. } = backend.settings;
            let deadlines = Deadlines { start: arrived + start_timeout, end: arrived + timeout, idle };
            let (response, exchange, lease) = send(backend, request, client.side, arrived, detail).await?;
            (response, exchange, lease, deadlines)
        }
        Destination::Service { endpoint, h2c } => {
            headers::reframe(&mut request, authority, h2c && upgrade.is_none())?;
            // Boxed, because every request's future would otherwise carry the room for it.
            let (response, exchange) = Box::pin(send_plain(&endpoint, request)).await?;
            (response, exchange, None, Deadlines { start: arrived + UNLIMITED, end: arrived + UNLIMITED, idle: None })
        }
    };
    *response.version_mut() = Version::HTTP_11;
    match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(upgrade) => {
            client.proxy.work.spawn(tunnel::run(
                [upgrade, hyper::upgrade::on(&mut response)],
                exchange,
                lease,
                deadlines,
            ));
            Ok(response.map(|_| Body::default()))
        }
        None => {
            headers::detach(response.headers_mut());
            Ok(body::relay(response, exchange, lease, deadlines, answering).await)
        }
    }
}

fn chosen_by_peer(client: &Client, request: &mut Request<Incoming>) -> Option<Arc<Backend>> {
    client.proxy.backend_named(request.headers_mut().remove(headers::REVISION)?.to_str().ok()?)
}

/// Tries again only while no byte of the request has left.
async fn send(
    backend: &Arc<Backend>,
    mut request: Request<Incoming>,
    side: Side,
    arrived: Instant,
    detail: &mut Option<Box<Detail>>,
) -> Result<(Response<Incoming>, Exchange, Option<Lease>), Refusal> {
    let settings = &backend.settings;
    let deadline = arrived + settings.start_timeout;

    let (mut ticket, mut attempts) = (None, 0);
    // Two proxies that disagree on the owner must not pass a request back and forth.
    let mut may_forward = side != Side::Peer;
    loop {
        if let Some(owner) = backend.owner().filter(|_| may_forward && attempts < MAX_ATTEMPTS) {
            let revision = HeaderValue::try_from(backend.key.to_string()).map_err(|_| Refusal::NoRevision)?;
            request.headers_mut().insert(headers::REVISION, revision);
            // The owner knows better why a request timed out, so it gets the time to say.
            match timeout_at(deadline + Duration::from_secs(1), owner.send(request)).await {
                Ok(Ok((response, exchange))) => return Ok((response, exchange, None)),
                Ok(Err(Failure::Unsent(unsent, _))) => request = *unsent,
                Ok(Err(Failure::Sent(error))) => return Err(Refusal::Broken(error)),
                Err(_) => return Err(Refusal::NoAnswerInTime),
            }
            request.headers_mut().remove(headers::REVISION);
            attempts += 1;
            continue;
        }
        detail.iter_mut().for_each(|detail| detail.enter_queue());
        let lease = timeout_at(deadline, backend.acquire(&mut ticket)).await.map_err(|_| Refusal::NoPodInTime)??;
        may_forward = lease.is_none();
        let Some(lease) = lease else { continue };
        detail.iter_mut().for_each(|detail| detail.leave_queue(Some(&lease.pod)));
        let deadline = settings.idle_timeout.map_or(deadline, |idle| deadline.min(Instant::now() + idle));
        attempts += 1;
        match timeout_at(deadline, lease.pod.send(request)).await.map_err(|_| Refusal::NoAnswerInTime)? {
            Ok((response, exchange)) => {
                backend.answered.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
                return Ok((response, exchange, Some(lease)));
            }
            Err(Failure::Sent(error)) => return Err(Refusal::Broken(error)),
            Err(Failure::Unsent(unsent, error)) => {
                tracing::debug!("cannot connect to a pod of {}: {error}", backend.key);
                backend.dispatch_after_pause(&lease.pod);
                if attempts >= MAX_ATTEMPTS {
                    return Err(Refusal::Unreachable(error));
                }
                request = *unsent;
            }
        }
    }
}

async fn send_plain(
    endpoint: &Arc<Endpoint>,
    mut request: Request<Incoming>,
) -> Result<(Response<Incoming>, Exchange), Refusal> {
    let hops = request.headers().get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()).unwrap_or(0_u32);
    if hops >= MAX_HOPS {
        return Err(Refusal::Loop);
    }
    request.headers_mut().insert(HOPS, (hops + 1).into());
    let mut pauses = PLAIN_PAUSES.into_iter();
    loop {
        match endpoint.send(request).await {
            Ok(answer) => return Ok(answer),
            Err(Failure::Sent(error)) => return Err(Refusal::Broken(error)),
            Err(Failure::Unsent(unsent, error)) => {
                sleep(pauses.next().ok_or(Refusal::Unreachable(error))?).await;
                request = *unsent;
            }
        }
    }
}
