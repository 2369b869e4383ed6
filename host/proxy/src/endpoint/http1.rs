//! HTTP/1 connections to an endpoint.
//!
//! One has no task of its own. The request that uses it drives it, which saves two wake-ups.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    sync::{Arc, atomic::Ordering::Relaxed},
    task::{Context, Poll},
    time::Duration,
};

use http::StatusCode;
use hyper::client::conn::http1::SendRequest;
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, timeout_at};

use super::{Attempt, Cause, Endpoint, MAX_IDLE, http2, is_repeatable, keep_alive::PROBATION, socket::Control};
use crate::{
    backpressure::READ_SIZE,
    descriptors::Descriptors,
    upload::{Outgoing, Upload, is_clients_fault},
};

pub struct Connection {
    sender: SendRequest<Upload>,
    /// `None` once the connection has closed.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>> + Send>>>,
    control: Arc<Control>,
}

impl Connection {
    /// Moves the connection's bytes. Ready once it has closed.
    fn poll_closed(&mut self, context: &mut Context) -> Poll<()> {
        self.driver.take_if(|driver| driver.as_mut().poll(context).is_ready());
        if self.driver.is_none() { Poll::Ready(()) } else { Poll::Pending }
    }
}

/// The connection that a response is arriving on. Dropping it abandons the response.
pub enum Exchange {
    /// With the endpoint to which the connection returns, if it is to be kept.
    Http1(Connection, Option<Arc<Endpoint>>),
    Http2 {
        _stream: http2::Stream,
    },
}

impl Exchange {
    /// Moves the connection's bytes, and reads at most `read_size` at a time.
    pub fn advance(&mut self, read_size: usize, context: &mut Context) {
        if let Self::Http1(connection, _) = self {
            connection.control.read_size.store(read_size, Relaxed);
            let _ = connection.poll_closed(context);
        }
    }

    /// Moves the connection's bytes until `future` is done.
    pub async fn drive<T>(&mut self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        poll_fn(|context| {
            self.advance(READ_SIZE, context);
            future.as_mut().poll(context)
        })
        .await
    }

    /// Keeps the connection for another request, if both the request and the response have ended.
    pub async fn finish(mut self) {
        if matches!(&self, Self::Http1(connection, _) if !connection.sender.is_ready()) {
            self.drive(async {}).await;
        }
        if let Self::Http1(connection, Some(endpoint)) = self
            && connection.sender.is_ready()
        {
            connection.control.read_size.store(READ_SIZE, Relaxed);
            endpoint.pool().idle.push((connection, Instant::now()));
        }
    }
}

impl Endpoint {
    pub(super) async fn attempt_http1(
        self: &Arc<Self>,
        request: &Outgoing,
        may_reuse: bool,
        descriptors: &Descriptors,
    ) -> io::Result<Attempt> {
        let is_repeatable = is_repeatable(request);
        // One that is not reused is closed, since the app may serve only so many.
        let kept = self.pool().idle.pop().filter(|_| may_reuse);
        let is_usable = |idle: &Duration| if is_repeatable { *idle < MAX_IDLE } else { self.keep_alive.is_safe(*idle) };
        let idle = kept.as_ref().map(|(_, since)| since.elapsed()).filter(is_usable);
        let mut connection = match kept {
            Some((connection, _)) if idle.is_some() => connection,
            // Boxed, because every request's future would otherwise carry the room for it.
            old => Box::pin(self.replace(old, descriptors)).await?,
        };
        let control = connection.control.clone();
        control.must_check.store(idle.is_some() && !is_repeatable, Relaxed);
        control.is_in_exchange.store(true, Relaxed);
        control.has_written.store(false, Relaxed);

        let response = connection.sender.send_request(request.attempt());
        let mut exchange = Exchange::Http1(connection, (!descriptors.are_all_reserved()).then(|| self.clone()));
        Ok(match exchange.drive(response).await {
            Ok(response) => {
                idle.into_iter().for_each(|idle| self.keep_alive.saw_open(idle));
                control.is_in_exchange.store(response.status() != StatusCode::SWITCHING_PROTOCOLS, Relaxed);
                Ok((response, exchange))
            }
            Err(error) if is_clients_fault(&error) => Err((error, Cause::Other)),
            Err(error) => {
                idle.into_iter().for_each(|idle| self.keep_alive.saw_closed(idle));
                let cause = match control.has_written.load(Relaxed) {
                    false => Cause::Unprocessed,
                    true if idle.is_some() && !error.is_parse() => Cause::Stale,
                    true => Cause::Other,
                };
                Err((error, cause))
            }
        })
    }

    /// Opens a connection. Before that it learns what it can from an old one, which it closes.
    async fn replace(&self, old: Option<(Connection, Instant)>, descriptors: &Descriptors) -> io::Result<Connection> {
        if let Some((mut old, since)) = old {
            let mut closed = poll_fn(|context| old.poll_closed(context));
            let is_closed = match self.keep_alive.is_proven() {
                true => futures::poll!(&mut closed).is_ready(),
                false => timeout_at(since + PROBATION, closed).await.is_ok(),
            };
            match is_closed {
                true => self.keep_alive.saw_closed(since.elapsed()),
                false => self.keep_alive.saw_open(since.elapsed()),
            }
        }
        let socket = self.connect(descriptors).await?;
        let control = socket.control.clone();
        let handshake = ebb_net::http::http1_client().handshake(TokioIo::new(socket));
        let (sender, driver) = handshake.await.map_err(io::Error::other)?;
        Ok(Connection { sender, driver: Some(Box::pin(driver.with_upgrades())), control })
    }
}
