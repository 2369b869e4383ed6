//! Sends requests to one pod, to another proxy, or to a plain Service, and again where that is safe.

mod http1;
mod http2;
mod keep_alive;
mod socket;

use std::{io, net::SocketAddr, sync::Arc, time::Duration};

use http::{Response, Version};
use hyper::body::Incoming;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};

use self::socket::Socket;
pub use self::{http1::Exchange, keep_alive::KeepAlive};
use crate::{descriptors::Descriptors, upload::Outgoing, workers};

/// Leaves time for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Node and uvicorn close a connection after 5 idle seconds.
const MAX_IDLE: Duration = Duration::from_secs(4);

/// A node that dies closes no connection. This is by TCP, since a gRPC server hangs up on a client that pings it often.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// An endpoint that turns one request away this often counts as unreachable.
const MAX_REFUSALS: u32 = 8;

pub enum Failure {
    /// The request may go elsewhere.
    Unreachable(io::Error),
    /// The app may have begun the request.
    Broken(hyper::Error),
}

/// Why an attempt on one connection failed.
enum Cause {
    /// The app has not begun the request.
    Unprocessed,
    /// The app closed a connection that had carried other requests, perhaps before it saw this one.
    Stale,
    Other,
}

type Attempt = Result<(Response<Incoming>, Exchange), (hyper::Error, Cause)>;

#[derive(PartialEq)]
pub enum Address {
    Fixed(SocketAddr),
    /// Looked up for each connection.
    Named(String, u16),
}

pub struct Endpoint {
    pub address: Address,
    /// Whether the workers share its connections, so that it has no more than it has requests.
    shares_pool: bool,
    keep_alive: Arc<KeepAlive>,
    state: Mutex<State>,
    /// Held while connecting by HTTP/2, so that a burst opens no more connections than it fills.
    connecting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// By worker.
    pools: Vec<Pool>,
    /// After a failure to connect: the length and the end of the pause.
    pause: Option<(Duration, Instant)>,
}

#[derive(Default)]
struct Pool {
    /// With the time that each fell idle, the latest last.
    idle: Vec<(http1::Connection, Instant)>,
    multiplexed: Vec<http2::Connection>,
}

impl Endpoint {
    pub fn new(address: SocketAddr) -> Arc<Self> {
        Self::create(Address::Fixed(address), false, Arc::default())
    }

    /// An app with a limit may serve only that many connections. The pods of a revision share their `keep_alive`.
    pub fn pod(address: SocketAddr, has_limit: bool, keep_alive: Arc<KeepAlive>) -> Arc<Self> {
        Self::create(Address::Fixed(address), has_limit, keep_alive)
    }

    /// `host` is a DNS name or an IP address.
    pub fn named(host: &str, port: u16) -> Arc<Self> {
        Self::create(Address::Named(host.into(), port), false, Arc::default())
    }

    fn create(address: Address, shares_pool: bool, keep_alive: Arc<KeepAlive>) -> Arc<Self> {
        let (state, connecting) = Default::default();
        Arc::new(Self { address, shares_pool, keep_alive, state, connecting })
    }

    pub fn is_at(&self, address: SocketAddr) -> bool {
        self.address == Address::Fixed(address)
    }

    /// When an endpoint that could not be reached is worth another try.
    pub fn paused_until(&self) -> Option<Instant> {
        self.state.lock().pause.map(|(_, end)| end).filter(|end| *end > Instant::now())
    }

    /// Closes the connections that have been idle for too long, or all idle ones if descriptors are short.
    pub fn sweep(&self, descriptors: &Descriptors) {
        let limit = if descriptors.are_all_reserved() { Duration::ZERO } else { MAX_IDLE };
        for pool in &mut self.state.lock().pools {
            pool.idle.retain(|(_, since)| since.elapsed() < limit);
            pool.multiplexed.retain(|connection| connection.is_usable(limit));
        }
    }

    /// Closes every connection that carries no request, and a multiplexed one when its last request ends.
    pub fn disconnect(&self) {
        self.state.lock().pools.clear();
    }

    /// Sends by the request's own version of HTTP.
    ///
    /// A request that the app may have begun is sent once more only if it is idempotent (RFC 9110 §9.2.2).
    pub async fn send(
        self: &Arc<Self>,
        request: &Outgoing,
        descriptors: &Descriptors,
    ) -> Result<(Response<Incoming>, Exchange), Failure> {
        let (mut refusals, mut may_reuse) = (0, true);
        loop {
            let attempt = match request.head.version {
                Version::HTTP_2 => self.attempt_http2(request, may_reuse, descriptors).await,
                _ => self.attempt_http1(request, may_reuse, descriptors).await,
            };
            match attempt.map_err(|error| self.unreachable(error))? {
                Ok(answer) => return Ok(answer),
                Err((error, _)) if !request.take_back() => return Err(Failure::Broken(error)),
                Err((error, Cause::Unprocessed)) => {
                    refusals += 1;
                    if refusals == MAX_REFUSALS {
                        return Err(self.unreachable(io::Error::other(error)));
                    }
                    // An app that has closed one idle connection has probably closed the others.
                    may_reuse &= request.head.version == Version::HTTP_2;
                }
                Err((_, Cause::Stale)) if may_reuse && request.head.method.is_idempotent() => may_reuse = false,
                Err((error, _)) => return Err(Failure::Broken(error)),
            }
        }
    }

    fn pool(&self) -> MappedMutexGuard<'_, Pool> {
        let worker = if self.shares_pool { 0 } else { workers::current() };
        MutexGuard::map(self.state.lock(), |State { pools, .. }| {
            pools.resize_with(pools.len().max(worker + 1), Pool::default);
            &mut pools[worker]
        })
    }

    async fn connect(&self, descriptors: &Descriptors) -> io::Result<Socket> {
        let permit = descriptors.reserve().await?;
        let stream = match &self.address {
            Address::Named(host, port) => {
                timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), *port))).await??
            }
            Address::Fixed(address) => timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??,
        };
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        self.state.lock().pause = None;
        Ok(Socket::new(stream, permit))
    }

    fn unreachable(&self, error: io::Error) -> Failure {
        self.pause();
        Failure::Unreachable(error)
    }

    /// Keeps requests away for a while, which doubles until a connection succeeds.
    pub fn pause(&self) {
        let (now, pause) = (Instant::now(), &mut self.state.lock().pause);
        // Requests that fail together count as one failure.
        if pause.is_none_or(|(_, end)| end <= now) {
            let length = pause.map_or(FIRST_PAUSE, |(length, _)| LONGEST_PAUSE.min(length * 2));
            *pause = Some((length, now + length));
        }
    }
}

/// Whether the request can be repeated if it meets a connection that the app is closing.
fn is_repeatable(request: &Outgoing) -> bool {
    request.head.method.is_idempotent() && !request.has_body()
}
