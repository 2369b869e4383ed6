//! Takes a request to one of a revision's pods: through the queue, or through the proxy that owns the queue.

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

use super::Charge;
use crate::{
    Proxy,
    backend::{Backend, Lease, Outcome},
    connection::Client,
    endpoint::{Exchange, Failure},
    headers,
    listener::Side,
    passage::Detail,
    refusal::Refusal,
    upload::{Outgoing, is_clients_fault},
};

/// With the pauses of an endpoint that fails, this comes to about ten seconds.
const MAX_ATTEMPTS: u32 = 8;

/// About what a queued request takes besides its head and its body.
const REQUEST_BYTES: usize = 4 << 10;

/// How often a queued request looks whether its wait still has a point.
const RECHECK: Duration = Duration::from_millis(500);

pub enum Sent {
    Answered(Response<Incoming>, Exchange, Option<Lease>),
    /// Its Route has left the revision, which has no pod for it, for this one.
    Moved(Arc<Backend>),
}

enum Granted {
    /// `None` says that another proxy has become the owner.
    Slot(Option<Lease>),
    Moved(Arc<Backend>),
}

/// One request's way to one revision.
pub struct Delivery<'a> {
    pub client: &'a Client,
    pub backend: &'a Arc<Backend>,
    pub authority: &'a Authority,
    pub arrived: Instant,
}

impl Delivery<'_> {
    pub async fn send(&self, request: &mut Outgoing, detail: &mut Option<Box<Detail>>) -> Result<Sent, Refusal> {
        let (backend, descriptors) = (self.backend, &self.client.proxy.descriptors);
        let deadline = self.arrived + backend.settings.start_timeout;
        let (mut ticket, mut attempts, mut may_repeat) = (None, 0, request.head.method.is_idempotent());
        // Two proxies that disagree on the owner must not pass a request back and forth.
        let mut may_forward = self.client.side != Side::Peer;
        loop {
            if let Some(owner) = backend.owner().filter(|_| may_forward && attempts < MAX_ATTEMPTS) {
                self.address_to_owner(request)?;
                // The owner knows better why a request timed out, so it gets the time to say.
                match timeout_at(deadline + Duration::from_secs(1), owner.send(request, descriptors)).await {
                    Ok(Ok((response, exchange))) => return Ok(Sent::Answered(response, exchange, None)),
                    Ok(Err(Failure::Unreachable(_))) => {}
                    Ok(Err(Failure::Broken(error))) => return Err(error.into()),
                    Err(_) => return Err(Refusal::NoAnswerInTime),
                }
                request.head.headers.remove(headers::REVISION);
                request.hold(None);
                attempts += 1;
                continue;
            }
            detail.iter_mut().for_each(|detail| detail.enter_queue());
            let lease = match self.acquire(request, &mut ticket, deadline).await? {
                Granted::Slot(lease) => lease,
                Granted::Moved(backend) => return Ok(Sent::Moved(backend)),
            };
            may_forward = lease.is_none();
            let Some(mut lease) = lease else { continue };
            detail.iter_mut().for_each(|detail| detail.leave_queue(Some(&lease.pod)));
            let deadline = backend.settings.idle_timeout.map_or(deadline, |idle| deadline.min(Instant::now() + idle));
            attempts += 1;
            let send = async {
                let _turn =
                    if self.client.is_multiplexed() { descriptors.admit_stream(self.client.side).await } else { None };
                lease.pod.send(request, descriptors).await
            };
            let sent = timeout_at(deadline, send).await;
            match sent.map_err(|_| Refusal::NoAnswerInTime)? {
                Ok((response, exchange)) => {
                    backend.count_answer();
                    lease.record(outcome(&response));
                    return Ok(Sent::Answered(response, exchange, Some(lease)));
                }
                Err(Failure::Broken(error)) if is_clients_fault(&error) => return Err(error.into()),
                Err(Failure::Broken(error)) => {
                    lease.record(Outcome::Failure);
                    // A new release may open its port and then crash, with connections still in its backlog.
                    if !std::mem::take(&mut may_repeat) || backend.has_answered() || !request.take_back() {
                        return Err(error.into());
                    }
                    lease.pod.pause();
                    backend.dispatch_after_pause(&lease.pod);
                }
                Err(Failure::Unreachable(error)) => {
                    tracing::debug!("cannot connect to a pod of {}: {error}", backend.key);
                    backend.dispatch_after_pause(&lease.pod);
                    if attempts >= MAX_ATTEMPTS {
                        return Err(Refusal::Unreachable(error));
                    }
                }
            }
        }
    }

    fn proxy(&self) -> &Proxy {
        &self.client.proxy
    }

    fn address_to_owner(&self, request: &mut Outgoing) -> Result<(), Refusal> {
        let revision = HeaderValue::try_from(self.backend.key.to_string()).map_err(|_| Refusal::NoRevision)?;
        request.head.headers.insert(headers::REVISION, revision);
        // The owner cannot count what waits here for it to read. By HTTP/2 that is no more than it holds itself.
        if request.has_body() && request.head.version != Version::HTTP_2 {
            let mut charge = Charge::new(&self.backend.queued_bytes, &self.proxy().queued_bytes);
            charge.grow_to(request.most_buffered())?;
            request.hold(Some(charge));
        }
        Ok(())
    }

    async fn acquire(
        &self,
        request: &Outgoing,
        ticket: &mut Option<u64>,
        deadline: Instant,
    ) -> Result<Granted, Refusal> {
        let mut slot = pin!(self.backend.acquire(ticket));
        let granted = match poll!(slot.as_mut()) {
            Poll::Ready(lease) => lease.map(Granted::Slot),
            // Boxed, because every request's future would otherwise carry the room for it.
            Poll::Pending => {
                Box::pin(timeout_at(deadline, self.wait(slot, request))).await.map_err(|_| Refusal::NoPodInTime)?
            }
        };
        match granted {
            Err(Refusal::NoRevision) => self.successor(request).map(Granted::Moved).ok_or(Refusal::NoRevision),
            granted => granted,
        }
    }

    async fn wait(
        &self,
        mut slot: Pin<&mut impl Future<Output = Result<Option<Lease>, Refusal>>>,
        request: &Outgoing,
    ) -> Result<Granted, Refusal> {
        let mut charge = Charge::new(&self.backend.queued_bytes, &self.proxy().queued_bytes);
        let fixed = REQUEST_BYTES + headers::size(&request.head.headers) + headers::target_size(&request.head);
        let mut rechecks = interval_at(Instant::now() + RECHECK, RECHECK);
        poll_fn(|context| {
            if let Poll::Ready(lease) = slot.as_mut().poll(context) {
                return Poll::Ready(lease.map(Granted::Slot));
            }
            charge.grow_to(fixed + request.poll_buffered(context))?;
            while rechecks.poll_tick(context).is_ready() {
                if let Some(backend) = (!self.backend.has_pods()).then(|| self.successor(request)).flatten() {
                    return Poll::Ready(Ok(Granted::Moved(backend)));
                }
                if self.backend.is_down() {
                    return Poll::Ready(Err(Refusal::Down(self.backend.key.clone())));
                }
            }
            Poll::Pending
        })
        .await
    }

    fn successor(&self, request: &Outgoing) -> Option<Arc<Backend>> {
        self.proxy().hosts.read().successor(&headers::host(self.authority), &request.head, self.backend)
    }
}

/// gRPC answers 200, and a call that fails at once has its status in the head.
fn outcome(response: &Response<Incoming>) -> Outcome {
    let is_failure = response.status().is_server_error()
        || (response.version() == Version::HTTP_2 && headers::has_grpc_failure(response.headers()));
    if is_failure { Outcome::Failure } else { Outcome::Success }
}
