//! Takes a request to one of a revision's instances: through the queue, or through the proxy that owns the queue.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures::poll;
use http::{HeaderValue, Response, Version, uri::Authority};
use hyper::body::Incoming;
use tokio::time::{Instant, interval_at, timeout_at};

use crate::{
    backend::{Backend, Lease, RequestOutcome, RequestSummary, Ticket},
    client::Client,
    endpoint::{Exchange, SendError},
    error::{RequestError, is_upload_error},
    headers,
    listener_role::ListenerRole,
    proxy::Proxy,
    queue_budget::{REQUEST_OVERHEAD_BYTES, Reservation},
    tracker::{RequestDetail, Timing},
    upload::OutgoingRequest,
};

/// With the pauses of an endpoint that fails, this comes to about ten seconds.
const MAX_ATTEMPTS: u32 = 8;

/// How often a queued request checks whether its Route has moved on, or its revision is down.
const QUEUE_RECHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The owner of the queue knows better why a request timed out, so it gets this much longer to answer.
const OWNER_TIMEOUT_MARGIN: Duration = Duration::from_secs(1);

pub enum Sent {
    Answered(Response<Incoming>, Exchange, Option<Lease>),
    /// The revision has no instance, and the request's Route now leads to this other revision.
    Moved(Arc<Backend>),
}

enum Granted {
    /// `None` says that another proxy has become the owner.
    Slot(Option<Lease>),
    Moved(Arc<Backend>),
}

/// Sends one request to one revision.
pub struct RevisionSender<'a> {
    pub client: &'a Client,
    pub backend: &'a Arc<Backend>,
    pub authority: &'a Authority,
    pub arrived: Instant,
}

impl RevisionSender<'_> {
    pub async fn send(
        &self,
        request: &mut OutgoingRequest,
        timing: &mut Timing,
        detail: &mut Option<Box<RequestDetail>>,
    ) -> Result<Sent, RequestError> {
        let (backend, descriptors) = (self.backend, &self.client.proxy.descriptors);
        let deadline = self.arrived + backend.settings.start_timeout;
        let (mut ticket, mut attempts, mut may_repeat) = (None, 0, request.head.method.is_idempotent());
        // Two proxies that disagree on the owner must not pass a request back and forth.
        let mut may_forward = self.client.role != ListenerRole::Peer;
        loop {
            if let Some(owner) = backend.owner().filter(|_| may_forward && attempts < MAX_ATTEMPTS) {
                self.address_to_owner(request)?;
                if let Some(waited) = timing.send_to_owner() {
                    request.head.headers.insert(headers::QUEUED_MS, (waited.as_millis() as u64).into());
                }
                let sent = timeout_at(deadline + OWNER_TIMEOUT_MARGIN, owner.send(request, descriptors)).await;
                match sent {
                    Ok(Ok(_)) => {}
                    Ok(Err(SendError::Broken(ref error))) if is_upload_error(error) => {}
                    // The owner has failed, so this proxy counts the request after all.
                    _ => timing.wait(),
                }
                match sent {
                    Ok(Ok((response, exchange))) => return Ok(Sent::Answered(response, exchange, None)),
                    Ok(Err(SendError::Unreachable(_))) => {}
                    Ok(Err(SendError::Broken(error))) => return Err(error.into()),
                    Err(_) => return Err(RequestError::ResponseTimeout),
                }
                request.head.headers.remove(headers::REVISION);
                request.head.headers.remove(headers::QUEUED_MS);
                request.head.headers.remove(headers::AFFINITY);
                request.set_reservation(None);
                attempts += 1;
                continue;
            }
            detail.iter_mut().for_each(|detail| detail.enter_queue());
            let lease = match self.acquire(request, &mut ticket, timing, deadline).await? {
                Granted::Slot(lease) => lease,
                Granted::Moved(backend) => return Ok(Sent::Moved(backend)),
            };
            may_forward = lease.is_none();
            let Some(mut lease) = lease else { continue };
            detail.iter_mut().for_each(|detail| detail.leave_queue(Some(&lease.instance.endpoint)));
            timing.send_to_app();
            let deadline = backend.settings.idle_timeout.map_or(deadline, |idle| deadline.min(Instant::now() + idle));
            attempts += 1;
            let send = async {
                let _permit = if self.client.connection.is_http2() {
                    descriptors.admit_stream(self.client.role).await
                } else {
                    None
                };
                lease.instance.endpoint.send(request, descriptors).await
            };
            let sent = timeout_at(deadline, send).await;
            match sent.map_err(|_| RequestError::ResponseTimeout)? {
                Ok((response, exchange)) => {
                    backend.count_answer();
                    let outcome = outcome(&response);
                    lease.record(outcome);
                    if outcome == RequestOutcome::Failure && !response.status().is_server_error() {
                        backend.responses.record_other_failure();
                    }
                    return Ok(Sent::Answered(response, exchange, Some(lease)));
                }
                Err(SendError::Broken(error)) if is_upload_error(&error) => return Err(error.into()),
                Err(SendError::Broken(error)) => {
                    lease.record(RequestOutcome::Failure);
                    // A new release may open its port and then crash, with connections still in its backlog.
                    if !std::mem::take(&mut may_repeat) || backend.has_answered() || !request.cancel_attempt() {
                        return Err(error.into());
                    }
                    timing.wait();
                    lease.instance.endpoint.pause();
                    backend.dispatch_after_pause(&lease.instance.endpoint);
                }
                Err(SendError::Unreachable(error)) => {
                    timing.wait();
                    tracing::debug!("cannot connect to a pod of {}: {error}", backend.key);
                    backend.dispatch_after_pause(&lease.instance.endpoint);
                    if attempts >= MAX_ATTEMPTS {
                        return Err(RequestError::Unreachable(error));
                    }
                }
            }
        }
    }

    fn proxy(&self) -> &Proxy {
        &self.client.proxy
    }

    fn address_to_owner(&self, request: &mut OutgoingRequest) -> Result<(), RequestError> {
        let revision = HeaderValue::try_from(self.backend.key.to_string()).map_err(|_| RequestError::NoRevision)?;
        request.head.headers.insert(headers::REVISION, revision);
        request.head.headers.extend(request.affinity.map(|key| (headers::AFFINITY, key.into())));
        // The owner cannot count the part of the body that is buffered here, so this proxy does. With HTTP/2 that part
        // is no larger than what the owner buffers and counts.
        if request.has_body() && request.head.version != Version::HTTP_2 {
            let mut reservation = Reservation::new(&self.backend.queued_bytes, &self.proxy().queued_bytes);
            reservation.grow_to(request.max_buffered())?;
            request.set_reservation(Some(reservation));
        }
        Ok(())
    }

    async fn acquire(
        &self,
        request: &OutgoingRequest,
        ticket: &mut Option<Ticket>,
        timing: &mut Timing,
        deadline: Instant,
    ) -> Result<Granted, RequestError> {
        let mut slot = pin!(self.backend.acquire(RequestSummary { affinity: request.affinity }, ticket));
        let granted = match poll!(slot.as_mut()) {
            Poll::Ready(lease) => lease.map(Granted::Slot),
            Poll::Pending => {
                timing.wait();
                // Boxed, because every request's future would otherwise carry the room for it.
                Box::pin(timeout_at(deadline, self.wait(slot, request)))
                    .await
                    .map_err(|_| RequestError::QueueTimeout)?
            }
        };
        match granted {
            Err(RequestError::NoRevision) => {
                self.successor(request).map(Granted::Moved).ok_or(RequestError::NoRevision)
            }
            granted => granted,
        }
    }

    async fn wait(
        &self,
        mut slot: Pin<&mut impl Future<Output = Result<Option<Lease>, RequestError>>>,
        request: &OutgoingRequest,
    ) -> Result<Granted, RequestError> {
        let mut reservation = Reservation::new(&self.backend.queued_bytes, &self.proxy().queued_bytes);
        let fixed = REQUEST_OVERHEAD_BYTES + headers::size(&request.head.headers) + headers::target_size(&request.head);
        let mut rechecks = interval_at(Instant::now() + QUEUE_RECHECK_INTERVAL, QUEUE_RECHECK_INTERVAL);
        poll_fn(|context| {
            if let Poll::Ready(lease) = slot.as_mut().poll(context) {
                return Poll::Ready(lease.map(Granted::Slot));
            }
            reservation.grow_to(fixed + request.poll_buffered(context))?;
            while rechecks.poll_tick(context).is_ready() {
                if let Some(backend) = (!self.backend.has_instances()).then(|| self.successor(request)).flatten() {
                    return Poll::Ready(Ok(Granted::Moved(backend)));
                }
                if self.backend.is_down() {
                    return Poll::Ready(Err(RequestError::Down(self.backend.key.clone())));
                }
            }
            Poll::Pending
        })
        .await
    }

    fn successor(&self, request: &OutgoingRequest) -> Option<Arc<Backend>> {
        self.proxy().hosts.read().successor(&headers::host(self.authority), request, self.backend)
    }
}

/// gRPC answers 200, and a call that fails at once has its status in the head.
fn outcome(response: &Response<Incoming>) -> RequestOutcome {
    let is_failure = response.status().is_server_error()
        || (response.version() == Version::HTTP_2 && headers::has_grpc_failure(response.headers()));
    if is_failure { RequestOutcome::Failure } else { RequestOutcome::Success }
}
