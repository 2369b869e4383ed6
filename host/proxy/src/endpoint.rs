//! Sends requests to one instance, to another proxy, or to a plain Service, and retries them where that is safe.

mod ack_timeout;
mod attempt;
mod dialer;
mod http1;
mod http2;
mod keep_alive;
mod socket;

use std::{io, net::SocketAddr, sync::Arc, task::Context, time::Duration};

use ebb_api::ingress::Upstream;
use ebb_link::{MutualTls, runner::Hello};
use http::{Response, Version};
use hyper::body::Incoming;
use tokio::time::Instant;

pub use self::keep_alive::KeepAlive;
use self::{
    attempt::{Cause, IDLE_TIMEOUT},
    dialer::{Address, Dialer},
};
use crate::{descriptors::Descriptors, upload::OutgoingRequest};

/// An endpoint that leaves one request unprocessed this many times counts as unreachable.
const MAX_UNPROCESSED_ATTEMPTS: u32 = 8;

pub enum SendError {
    /// The request may go elsewhere.
    Unreachable(io::Error),
    /// The app may have begun the request.
    Broken(hyper::Error),
}

pub struct Endpoint {
    dialer: Arc<Dialer>,
    http1: Arc<http1::Pool>,
    http2: http2::Pool,
}

impl Endpoint {
    /// An app with a concurrency limit may serve only that many connections. So with `has_limit` the workers share one
    /// pool, which then has no more connections than requests. The instances of a revision share their `keep_alive`.
    /// With `tls`, the helper of the Revision with that uid must answer.
    pub fn for_instance(
        address: SocketAddr,
        tls: Option<(MutualTls, String)>,
        has_limit: bool,
        keep_alive: Arc<KeepAlive>,
    ) -> Self {
        let address = tls.map_or(Address::Instance(address), |(tls, revision)| Address::Helper(address, tls, revision));
        Self::new(address, has_limit, keep_alive)
    }

    pub fn for_runner(address: SocketAddr, tls: &MutualTls, namespace: &str, hello: Hello) -> Self {
        Self::new(Address::Runner(address, tls.clone(), namespace.into(), hello), false, KeepAlive::unlimited().into())
    }

    pub fn for_peer(address: SocketAddr, tls: &MutualTls) -> Arc<Self> {
        Self::new(Address::Peer(address, tls.clone()), false, Arc::default()).into()
    }

    pub fn for_service(upstream: Upstream) -> Arc<Self> {
        Self::new(Address::Service(upstream), false, Arc::default()).into()
    }

    fn new(address: Address, is_pool_shared: bool, keep_alive: Arc<KeepAlive>) -> Self {
        let dialer = Arc::new(Dialer::new(address));
        Self {
            http1: http1::Pool::new(dialer.clone(), is_pool_shared, keep_alive),
            http2: http2::Pool::new(dialer.clone(), is_pool_shared),
            dialer,
        }
    }

    /// `None` for a plain Service.
    pub fn socket_address(&self) -> Option<SocketAddr> {
        match self.dialer.address {
            Address::Instance(address)
            | Address::Helper(address, ..)
            | Address::Runner(address, ..)
            | Address::Peer(address, _) => Some(address),
            Address::Service(..) => None,
        }
    }

    /// Keeps requests away for a time, which doubles with each pause until a connection succeeds.
    pub fn pause(&self) {
        self.dialer.pause();
    }

    /// When an endpoint that could not be reached is worth another try.
    pub fn paused_until(&self) -> Option<Instant> {
        self.dialer.paused_until()
    }

    /// Closes the connections that have been idle for too long, or all idle ones if descriptors are short.
    pub fn close_idle(&self, descriptors: &Descriptors) {
        let max_idle = if descriptors.are_all_reserved() { Duration::ZERO } else { IDLE_TIMEOUT };
        self.http1.close_idle(max_idle);
        self.http2.close_idle(max_idle);
    }

    /// Closes every connection that carries no request, and each HTTP/2 connection when its last request ends.
    pub fn disconnect(&self) {
        self.http1.clear();
        self.http2.clear();
    }

    /// Uses the version of HTTP that the request states.
    ///
    /// A request that the app may have begun is sent once more only if it is idempotent (RFC 9110 §9.2.2).
    pub async fn send(
        &self,
        request: &OutgoingRequest,
        descriptors: &Descriptors,
    ) -> Result<(Response<Incoming>, Exchange), SendError> {
        let (mut unprocessed, mut may_reuse) = (0, true);
        loop {
            let attempt = match request.head.version {
                Version::HTTP_2 => (self.http2.send(request, may_reuse, descriptors).await)
                    .map(|attempt| attempt.map(|(response, _stream)| (response, Exchange::Http2 { _stream }))),
                _ => (self.http1.send(request, may_reuse, descriptors).await)
                    .map(|attempt| attempt.map(|(response, exchange)| (response, Exchange::Http1(exchange)))),
            };
            match attempt.map_err(|error| self.unreachable(error))? {
                Ok(sent) => return Ok(sent),
                Err((error, _)) if !request.cancel_attempt() => return Err(SendError::Broken(error)),
                Err((error, Cause::Unprocessed)) => {
                    unprocessed += 1;
                    if unprocessed == MAX_UNPROCESSED_ATTEMPTS {
                        return Err(self.unreachable(io::Error::other(error)));
                    }
                    // An app that has closed one idle connection has probably closed the others.
                    may_reuse &= request.head.version == Version::HTTP_2;
                }
                Err((_, Cause::Stale)) if may_reuse && request.head.method.is_idempotent() => may_reuse = false,
                Err((error, _)) => return Err(SendError::Broken(error)),
            }
        }
    }

    fn unreachable(&self, error: io::Error) -> SendError {
        self.pause();
        SendError::Unreachable(error)
    }
}

/// The connection or stream that a response is arriving on. Dropping it abandons the response.
///
/// The holder must drive an HTTP/1 connection with the methods below. An HTTP/2 connection has a task for that.
pub enum Exchange {
    Http1(http1::Exchange),
    Http2 { _stream: http2::Stream },
}

impl Exchange {
    /// Moves the connection's bytes, and reads at most `read_size` at a time.
    pub fn advance(&mut self, read_size: usize, context: &mut Context) {
        if let Self::Http1(exchange) = self {
            exchange.advance(read_size, context);
        }
    }

    /// Moves the connection's bytes until `future` is done.
    pub async fn drive<T>(&mut self, future: impl Future<Output = T>) -> T {
        match self {
            Self::Http1(exchange) => exchange.drive(future).await,
            Self::Http2 { .. } => future.await,
        }
    }

    /// Keeps the connection for another request, if both the request and the response have ended.
    pub async fn finish(self) {
        if let Self::Http1(exchange) = self {
            exchange.finish().await;
        }
    }
}
