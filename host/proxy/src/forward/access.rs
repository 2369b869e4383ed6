//! The parts of a request's access check that may wait: for its sender to become known, and for an issuer's keys.

use std::{pin::pin, task::Poll, time::Duration};

use ebb_api::access::TokenRule;
use ebb_net::Backoff;
use futures::poll;
use http::{HeaderMap, HeaderValue, header::AUTHORIZATION, uri::Authority};
use tokio::sync::SemaphorePermit;

use crate::{
    access::Refusal,
    backend::Backend,
    client::Client,
    error::RequestError,
    headers,
    proxy::Proxy,
    queue_budget::{REQUEST_OVERHEAD_BYTES, Reservation},
    routing::{self, Routed},
    tracker::RequestTracker,
    upload::OutgoingRequest,
};

const RECHECK_BACKOFF: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_millis(250));

/// Routes a refused request again until it is let in or its wait is over. It is in no revision's queue meanwhile.
pub async fn reconsider(
    client: &Client,
    request: &mut OutgoingRequest,
    authority: &mut Authority,
    tracker: &mut RequestTracker,
    mut refusal: Box<Refusal>,
) -> Result<Routed, RequestError> {
    let (mut backoff, mut reservation) = (RECHECK_BACKOFF, None);
    while tracker.arrived.elapsed() < refusal.wait {
        if reservation.is_none() {
            reservation = Some(reserve_for_sender(client, request).ok_or(RequestError::TooManyUnchecked)?);
        }
        backoff.wait().await;
        match routing::route(client, &mut request.head, authority)? {
            Ok(routed) => return Ok(routed),
            Err(again) => refusal = again,
        }
    }
    let Refusal { error, backend, caller, .. } = *refusal;
    if let Some((backend, caller)) = backend.as_ref().zip(caller) {
        client.proxy.refusals.record(&backend.key, caller, &error);
    }
    tracker.backend = backend;
    Err(error)
}

/// Requires a valid bearer token, and gives the app its subject.
pub async fn authenticate(
    proxy: &Proxy,
    backend: &Backend,
    request: &mut OutgoingRequest,
    rule: &TokenRule,
) -> Result<(), RequestError> {
    let token = bearer_token(&request.head.headers)?;
    let verifier = proxy.verifier.get().ok_or_else(|| RequestError::IssuerDown("the proxy is starting".into()))?;
    let verified = {
        let mut verify = pin!(verifier.verify(token, &rule.issuer, &rule.audience));
        match poll!(verify.as_mut()) {
            Poll::Ready(verified) => verified,
            Poll::Pending => {
                // The tenant chose the issuer, so a slow one uses up only this revision's share.
                let mut reservation = Reservation::new(&backend.queued_bytes, &proxy.queued_bytes);
                reservation.grow_to(held_bytes(request))?;
                verify.await
            }
        }
    };
    let claims = verified.map_err(|error| {
        let cause = error.to_string();
        if error.is_unavailable() { RequestError::IssuerDown(cause) } else { RequestError::BadToken(cause) }
    })?;
    // An app's parser would trim the spaces, and so take one subject for another.
    let subject = HeaderValue::try_from(&claims.subject).ok().filter(|_| claims.subject.trim() == claims.subject);
    let subject = subject.ok_or_else(|| RequestError::BadToken("its subject cannot be put in a header".into()))?;
    request.head.headers.insert(headers::SUBJECT, subject);
    Ok(())
}

fn bearer_token(headers: &HeaderMap) -> Result<&str, RequestError> {
    let mut values = headers.get_all(AUTHORIZATION).iter();
    let credentials = values.next().and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
        // The app might read the one that was not verified.
        _ if values.next().is_some() => Err(RequestError::BadToken("the request has two Authorization headers".into())),
        Some((_, token)) => Ok(token.trim_start()),
        None => Err(RequestError::NoToken),
    }
}

/// The requests that wait for their sender to become known count as one more queue in the proxy's budget.
fn reserve_for_sender<'a>(client: &'a Client, request: &OutgoingRequest) -> Option<(Reservation, SemaphorePermit<'a>)> {
    let (proxy, bytes) = (&client.proxy, held_bytes(request));
    let share = proxy.sender_shares.take(client.origin.address, bytes)?;
    let mut reservation = Reservation::new(&proxy.unchecked_bytes, &proxy.queued_bytes);
    reservation.grow_to(bytes).ok().map(|()| (reservation, share))
}

fn held_bytes(request: &OutgoingRequest) -> usize {
    let body = if request.has_body() { request.max_buffered() } else { 0 };
    REQUEST_OVERHEAD_BYTES + headers::size(&request.head.headers) + headers::target_size(&request.head) + body
}
