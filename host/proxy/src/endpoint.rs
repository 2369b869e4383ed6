//! Connections to one pod, to another proxy, or to a plain Service.
//!
//! An HTTP/1 connection has no task of its own. The request that uses it drives it, which saves two wake-ups.

use std::{
    collections::HashMap,
    future::poll_fn,
    io,
    net::SocketAddr,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use http::{HeaderValue, Request, Response, Version};
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::TcpStream,
    time::{Instant, timeout},
};

use crate::{headers::REVISION, workers};

/// One stalled stream must not use up the window of its connection.
pub const STREAM_WINDOW: u32 = 256 << 10;
pub const CONNECTION_WINDOW: u32 = 64 << 20;

/// Leaves time for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Node and uvicorn close a connection after 5 idle seconds, and a request sent just then would be lost.
const MAX_IDLE: Duration = Duration::from_secs(4);

/// A node that dies closes no connection. Another proxy is pinged after this much silence, and has as long to answer.
const PING: Duration = Duration::from_secs(4);

/// The same for apps, by TCP, since a gRPC server hangs up on a client that pings it often.
const KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub enum Failure {
    Unsent(Box<Request<Incoming>>, io::Error),
    Sent(hyper::Error),
}

#[derive(PartialEq)]
pub enum Address {
    Fixed(SocketAddr),
    /// Looked up for each connection.
    Named(String, u16),
}

pub struct Endpoint {
    pub address: Address,
    /// Whether the workers share its connections.
    is_frugal: bool,
    state: Mutex<State>,
    /// Held while connecting, so that a burst opens one connection.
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
    idle: Vec<(Http1, Instant)>,
    /// To an app there is one. To a proxy there is one for each revision, so that none waits behind another's queue.
    multiplexed: HashMap<Option<HeaderValue>, (http2::SendRequest<Incoming>, Instant)>,
}

struct Http1 {
    sender: http1::SendRequest<Incoming>,
    /// `None` once the connection has closed.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
}

/// The connection that a response is arriving on. Dropping it abandons the response.
pub struct Exchange(Option<(Http1, Arc<Endpoint>)>);

impl Exchange {
    /// Moves the connection's bytes until `future` is done.
    pub async fn drive<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            if let Some((Http1 { driver, .. }, _)) = &mut self.0 {
                driver.take_if(|driver| driver.as_mut().poll(context).is_ready());
            }
            future.as_mut().poll(context)
        })
        .await
    }

    /// Keeps the connection for another request, if both the request and the response have ended.
    pub async fn finish(mut self) {
        if self.0.as_ref().is_some_and(|(connection, _)| !connection.sender.is_ready()) {
            self.drive(async {}).await;
        }
        if let Some((connection, endpoint)) = self.0.filter(|(connection, _)| connection.sender.is_ready()) {
            endpoint.pool().idle.push((connection, Instant::now()));
        }
    }
}

impl Endpoint {
    pub fn new(address: SocketAddr) -> Arc<Self> {
        Self::create(Address::Fixed(address), false)
    }

    /// Opens no more connections than it has requests. An app with a limit may serve only that many.
    pub fn frugal(address: SocketAddr) -> Arc<Self> {
        Self::create(Address::Fixed(address), true)
    }

    /// `host` is a DNS name or an IP address.
    pub fn named(host: &str, port: u16) -> Arc<Self> {
        Self::create(Address::Named(host.into(), port), false)
    }

    fn create(address: Address, is_frugal: bool) -> Arc<Self> {
        Arc::new(Self { address, is_frugal, state: Mutex::default(), connecting: tokio::sync::Mutex::default() })
    }

    pub fn is_at(&self, address: SocketAddr) -> bool {
        self.address == Address::Fixed(address)
    }

    /// When an endpoint that could not be reached is worth another try.
    pub fn paused_until(&self) -> Option<Instant> {
        self.state.lock().pause.map(|(_, end)| end).filter(|end| *end > Instant::now())
    }

    /// Closes the connections that have been idle for too long.
    pub fn sweep(&self) {
        for pool in &mut self.state.lock().pools {
            pool.idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
            pool.multiplexed.retain(|revision, (_, used)| revision.is_none() || used.elapsed() < MAX_IDLE);
        }
    }

    /// Closes every connection that carries no request, and the multiplexed one when its last request ends.
    pub fn disconnect(&self) {
        self.state.lock().pools.clear();
    }

    /// Sends by the request's own version of HTTP.
    pub async fn send(
        self: &Arc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<(Response<Incoming>, Exchange), Failure> {
        loop {
            let (attempt, is_new) = if request.version() == Version::HTTP_2 {
                match self.multiplexed(request.headers().get(REVISION).cloned()).await {
                    Ok((mut sender, is_new)) => ((sender.try_send_request(request).await, Exchange(None)), is_new),
                    Err(error) => return Err(self.fail(request, error)),
                }
            } else {
                match self.exclusive().await {
                    Ok((mut connection, is_new)) => {
                        let response = connection.sender.try_send_request(request);
                        let mut exchange = Exchange(Some((connection, self.clone())));
                        ((exchange.drive(response).await, exchange), is_new)
                    }
                    Err(error) => return Err(self.fail(request, error)),
                }
            };
            match attempt {
                (Ok(response), exchange) => return Ok((response, exchange)),
                (Err(mut error), _) => match TrySendError::take_message(&mut error) {
                    Some(unsent) if is_new => return Err(self.fail(unsent, io::Error::other(error.into_error()))),
                    Some(unsent) => request = unsent,
                    None => return Err(Failure::Sent(error.into_error())),
                },
            }
        }
    }

    fn pool(&self) -> MappedMutexGuard<'_, Pool> {
        let worker = if self.is_frugal { 0 } else { workers::current() };
        MutexGuard::map(self.state.lock(), |State { pools, .. }| {
            pools.resize_with(pools.len().max(worker + 1), Pool::default);
            &mut pools[worker]
        })
    }

    /// A connection, and whether it is new.
    async fn exclusive(&self) -> io::Result<(Http1, bool)> {
        let kept = self.pool().idle.pop();
        if let Some((connection, _)) = kept.filter(|(_, since)| since.elapsed() < MAX_IDLE) {
            return Ok((connection, false));
        }
        // Boxed, because every request's future would otherwise carry the room for it.
        let (sender, driver) =
            Box::pin(async { http1::handshake(self.connect().await?).await.map_err(io::Error::other) }).await?;
        Ok((Http1 { sender, driver: Some(Box::pin(driver.with_upgrades())) }, true))
    }

    async fn multiplexed(&self, revision: Option<HeaderValue>) -> io::Result<(http2::SendRequest<Incoming>, bool)> {
        let open = || {
            let mut pool = self.pool();
            let (sender, used) = pool.multiplexed.get_mut(&revision).filter(|(sender, _)| !sender.is_closed())?;
            *used = Instant::now();
            Some(sender.clone())
        };
        if let Some(sender) = open() {
            return Ok((sender, false));
        }
        Box::pin(async {
            let _turn = self.connecting.lock().await;
            if let Some(sender) = open() {
                return Ok((sender, true));
            }
            if self.paused_until().is_some() {
                return Err(io::ErrorKind::NotConnected.into());
            }
            let mut client = http2::Builder::new(TokioExecutor::new());
            client.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
            client
                .timer(TokioTimer::new())
                .keep_alive_interval(revision.as_ref().map(|_| PING))
                .keep_alive_timeout(PING);
            let (sender, driver) = client.handshake(self.connect().await?).await.map_err(io::Error::other)?;
            tokio::spawn(driver);
            self.pool().multiplexed.insert(revision.clone(), (sender.clone(), Instant::now()));
            Ok((sender, true))
        })
        .await
    }

    async fn connect(&self) -> io::Result<TokioIo<TcpStream>> {
        let stream = match &self.address {
            Address::Named(host, port) => {
                timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), *port))).await??
            }
            Address::Fixed(address) => timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??,
        };
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&KEEPALIVE)?;
        self.state.lock().pause = None;
        Ok(TokioIo::new(stream))
    }

    fn fail(&self, request: Request<Incoming>, error: io::Error) -> Failure {
        let (now, pause) = (Instant::now(), &mut self.state.lock().pause);
        // Requests that fail together count as one failure.
        if pause.is_none_or(|(_, end)| end <= now) {
            let length = pause.map_or(FIRST_PAUSE, |(length, _)| LONGEST_PAUSE.min(length * 2));
            *pause = Some((length, now + length));
        }
        Failure::Unsent(Box::new(request), error)
    }
}
