//! HTTP/1 connections to an endpoint.
//!
//! A connection has no task. It is driven by the request that uses it, which saves two wake-ups.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll, Wake, Waker},
    time::Duration,
};

use futures::task::AtomicWaker;
use http::StatusCode;
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use tokio::{
    task::unconstrained,
    time::{Instant, timeout_at},
};

use super::{
    attempt::{Attempt, Cause, IDLE_TIMEOUT, is_repeatable},
    dialer::Dialer,
    keep_alive::{KeepAlive, MIN_KEEP_ALIVE},
    socket::Control,
};
use crate::{
    backpressure::READ_SIZE,
    descriptors::Descriptors,
    error::is_upload_error,
    upload::{OutgoingRequest, Upload},
    workers::PerWorker,
};

struct Connection {
    sender: SendRequest<Upload>,
    /// `None` once the connection has closed.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
    control: Arc<Control>,
    user: Arc<User>,
    /// Wakes `user`.
    waker: Waker,
}

/// The task that drives a connection now, if any.
///
/// hyper's channels wake the driver's last waker for each request that is put in and each frame that is taken out. A task
/// that does either polls the driver next anyway, and the task that polled it last may have long been done with it.
#[derive(Default)]
struct User(AtomicWaker);

impl Wake for User {
    fn wake(self: Arc<Self>) {
        self.0.wake();
    }
}

impl Connection {
    /// Moves the connection's bytes. Ready once it has closed.
    fn poll_closed(&mut self, context: &mut Context) -> Poll<()> {
        self.user.0.register(context.waker());
        self.driver.take_if(|driver| driver.as_mut().poll(&mut Context::from_waker(&self.waker)).is_ready());
        if self.driver.is_none() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// A connection that is in use for one request.
pub struct Exchange {
    connection: Box<Connection>,
    /// The pool to which the connection returns, if it is to be kept.
    pool: Option<Arc<Pool>>,
}

impl Exchange {
    pub fn advance(&mut self, read_size: usize, context: &mut Context) {
        self.connection.control.read_size.store(read_size, Relaxed);
        let _ = self.connection.poll_closed(context);
    }

    pub async fn drive<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        let output = poll_fn(|context| {
            self.advance(READ_SIZE, context);
            future.as_mut().poll(context)
        })
        .await;
        self.connection.user.0.take();
        output
    }

    pub async fn finish(mut self) {
        if !self.connection.sender.is_ready() {
            self.drive(async {}).await;
        }
        if let Some(pool) = self.pool.filter(|_| self.connection.sender.is_ready()) {
            self.connection.user.0.take();
            self.connection.control.read_size.store(READ_SIZE, Relaxed);
            pool.idle.current().push((self.connection, Instant::now()));
        }
    }
}

pub struct Pool {
    dialer: Arc<Dialer>,
    keep_alive: Arc<KeepAlive>,
    /// With the time that each became idle, the latest last.
    idle: PerWorker<Vec<(Box<Connection>, Instant)>>,
}

impl Pool {
    pub fn new(dialer: Arc<Dialer>, is_shared: bool, keep_alive: Arc<KeepAlive>) -> Arc<Self> {
        Arc::new(Self { dialer, keep_alive, idle: PerWorker::new(is_shared) })
    }

    pub fn close_idle(&self, max_idle: Duration) {
        self.idle.for_each(|idle| idle.retain(|(_, since)| since.elapsed() < max_idle));
    }

    pub fn clear(&self) {
        self.idle.clear();
    }

    pub async fn send(
        self: &Arc<Self>,
        request: &OutgoingRequest,
        may_reuse: bool,
        descriptors: &Descriptors,
    ) -> io::Result<Attempt<Exchange>> {
        let is_repeatable = is_repeatable(request);
        // An idle connection that cannot be reused is closed, because the app may limit its connections.
        let kept = self.idle.current().pop().filter(|_| may_reuse);
        let is_usable =
            |idle: &Duration| if is_repeatable { *idle < IDLE_TIMEOUT } else { self.keep_alive.is_safe(*idle) };
        let idle = kept.as_ref().map(|(_, since)| since.elapsed()).filter(is_usable);
        let mut connection = match kept {
            Some((connection, _)) if idle.is_some() => connection,
            // Boxed, because every request's future would otherwise carry the room for it.
            old => Box::pin(self.replace(old, descriptors)).await?.into(),
        };
        let control = &connection.control;
        control.must_check_open.store(idle.is_some() && !is_repeatable, Relaxed);
        // If this fails, the request is sent again in either case.
        control.may_batch.store(idle.is_some() && is_repeatable, Relaxed);
        control.is_in_exchange.store(true, Relaxed);
        control.has_written.store(false, Relaxed);

        // Only the driver completes this, just before it is polled, so it needs no wake-up of its own. Nor may tokio make it
        // yield, since that would need one.
        let mut response = pin!(unconstrained(connection.sender.send_request(request.attempt())));
        let response = poll_fn(|_| response.as_mut().poll(&mut Context::from_waker(Waker::noop())));
        let mut exchange = Exchange { connection, pool: (!descriptors.are_all_reserved()).then(|| self.clone()) };
        let response = exchange.drive(response).await;
        let control = &exchange.connection.control;
        Ok(match response {
            Ok(response) => {
                idle.into_iter().for_each(|idle| self.keep_alive.record_open(idle));
                control.is_in_exchange.store(response.status() != StatusCode::SWITCHING_PROTOCOLS, Relaxed);
                Ok((response, exchange))
            }
            Err(error) if is_upload_error(&error) => Err((error, Cause::Other)),
            Err(error) => {
                idle.into_iter().for_each(|idle| self.keep_alive.record_closed(idle));
                let cause = match control.has_written.load(Relaxed) {
                    false => Cause::Unprocessed,
                    true if idle.is_some() && !error.is_parse() => Cause::Stale,
                    true => Cause::Other,
                };
                Err((error, cause))
            }
        })
    }

    /// Closes `old` and opens a connection. Whether `old` was still open shows how long the app's keep-alive is.
    async fn replace(
        &self,
        old: Option<(Box<Connection>, Instant)>,
        descriptors: &Descriptors,
    ) -> io::Result<Connection> {
        if let Some((mut old, since)) = old {
            let mut closed = poll_fn(|context| old.poll_closed(context));
            let is_closed = match self.keep_alive.is_supported() {
                true => futures::poll!(&mut closed).is_ready(),
                false => timeout_at(since + MIN_KEEP_ALIVE, closed).await.is_ok(),
            };
            match is_closed {
                true => self.keep_alive.record_closed(since.elapsed()),
                false => self.keep_alive.record_open(since.elapsed()),
            }
        }
        let socket = self.dialer.connect(descriptors).await?;
        let control = socket.control.clone();
        let handshake = ebb_net::http::http1_client().handshake(TokioIo::new(socket));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        let user = Arc::<User>::default();
        Ok(Connection {
            sender,
            driver: Some(Box::pin(driver.with_upgrades())),
            control,
            waker: user.clone().into(),
            user,
        })
    }
}
