//! One request's way from a client to a pod, and its response's way back.

mod budget;
mod revision;

use std::{
    ops::ControlFlow::{Break, Continue},
    sync::Arc,
    time::Duration,
};

use http::{Method, Response, StatusCode, Version, request::Parts};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use tokio::time::sleep;

pub use self::budget::{Charge, MAX_QUEUED_BYTES, QueuedBytes};
use self::revision::{Delivery, Sent};
use crate::{
    backend::{Backend, Settings},
    body::{self, Body, Deadlines},
    connection::{Answering, Client},
    endpoint::{Endpoint, Exchange, Failure},
    handover, headers,
    hosts::Destination,
    listener::Side,
    passage::Passage,
    refusal::Refusal,
    routing, tunnel,
    upload::Outgoing,
};

/// Between the attempts to connect to a plain Service.
const PLAIN_PAUSES: [Duration; 3] =
    [Duration::from_millis(150), Duration::from_millis(300), Duration::from_millis(600)];

/// A KIngress sets no timeout.
const UNLIMITED: Duration = Duration::from_secs(365 * 24 * 3600);

/// Counts the times that a request has gone to a plain Service, which may lead back here.
const HOPS: &str = "ebb-hops";
const MAX_HOPS: u32 = 16;

pub async fn answer(client: &Client, mut request: Outgoing, answering: Answering) -> Response<Body> {
    let mut passage = Passage::begin(client, &request.head);
    let mut response = forward(client, &mut request, &mut passage, answering).await.unwrap_or_else(|refusal| {
        tracing::debug!("refused a request: {refusal}");
        refusal.into()
    });
    passage.answer(client, &mut response);
    response
}

async fn forward(
    client: &Client,
    request: &mut Outgoing,
    passage: &mut Passage,
    answering: Answering,
) -> Result<Response<Body>, Refusal> {
    let (arrived, head) = (passage.arrived, &mut request.head);
    if head.method == Method::CONNECT {
        return Err(Refusal::Connect);
    }
    // Another proxy has checked the request, and added to it.
    if client.side != Side::Peer {
        headers::check_size(head)?;
    } else if !head.headers.contains_key(headers::REVISION) {
        return Ok(handover::answer(&client.proxy, head.uri.path()));
    }
    let mut authority = headers::authority(head)?;
    let upgrade = headers::detach_request(head).then(|| head.extensions.remove::<OnUpgrade>()).flatten();
    let destination = if client.side == Side::Peer {
        Destination::Revision(chosen_by_peer(client, head).ok_or(Refusal::NoRevision)?)
    } else {
        match routing::direct(client, head, &mut authority)? {
            Continue(destination) => destination,
            Break(response) => {
                // The other answer from here is a redirect.
                passage.is_probe = response.status() == StatusCode::OK;
                return Ok(response);
            }
        }
    };
    if let Some(detail) = &mut passage.detail {
        detail.pass_on(&mut head.headers);
    }

    let (mut response, exchange, lease, deadlines) = match destination {
        Destination::Revision(mut backend) => loop {
            let chosen = &*passage.backend.insert(backend);
            let Settings { h2c, start_timeout, timeout, idle_timeout: idle, .. } = chosen.settings;
            headers::reframe(request, &authority, h2c && upgrade.is_none())?;
            let deadlines = Deadlines { start: arrived + start_timeout, end: arrived + timeout, idle };
            let delivery = Delivery { client, backend: chosen, authority: &authority, arrived };
            match delivery.send(request, &mut passage.detail).await? {
                Sent::Answered(response, exchange, lease) => break (response, exchange, lease, deadlines),
                Sent::Moved(successor) => backend = successor,
            }
        },
        Destination::Service { endpoint, h2c } => {
            headers::reframe(request, &authority, h2c && upgrade.is_none())?;
            // Boxed, because every request's future would otherwise carry the room for it.
            let (response, exchange) = Box::pin(send_plain(client, &endpoint, request)).await?;
            (response, exchange, None, Deadlines { start: arrived + UNLIMITED, end: arrived + UNLIMITED, idle: None })
        }
    };
    *response.version_mut() = Version::HTTP_11;
    match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
        Some(upgrade) => {
            let ends = [upgrade, hyper::upgrade::on(&mut response)];
            client.proxy.work.spawn(tunnel::run(ends, exchange, lease, deadlines));
            Ok(response.map(|_| Body::default()))
        }
        None => {
            headers::detach(response.headers_mut());
            body::relay(response, exchange, lease, deadlines, answering).await
        }
    }
}

fn chosen_by_peer(client: &Client, head: &mut Parts) -> Option<Arc<Backend>> {
    client.proxy.backend_named(head.headers.remove(headers::REVISION)?.to_str().ok()?)
}

async fn send_plain(
    client: &Client,
    endpoint: &Arc<Endpoint>,
    request: &mut Outgoing,
) -> Result<(Response<Incoming>, Exchange), Refusal> {
    let headers = &mut request.head.headers;
    let hops = headers.get(HOPS).and_then(|hops| hops.to_str().ok()?.parse().ok()).unwrap_or(0_u32);
    if hops >= MAX_HOPS {
        return Err(Refusal::Loop);
    }
    headers.insert(HOPS, (hops + 1).into());
    let mut pauses = PLAIN_PAUSES.into_iter();
    loop {
        match endpoint.send(request, &client.proxy.descriptors).await {
            Ok(answer) => return Ok(answer),
            Err(Failure::Broken(error)) => return Err(error.into()),
            Err(Failure::Unreachable(error)) => sleep(pauses.next().ok_or(Refusal::Unreachable(error))?).await,
        }
    }
}
