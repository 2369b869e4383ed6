//! HTTP/2 connections to an endpoint. Another is opened when all are full, so that no request waits unseen for a stream.

use std::{
    error::Error,
    future::poll_fn,
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use h2::Reason;
use hyper::client::conn::http2::SendRequest;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::time::Instant;

use super::{Attempt, Cause, Endpoint, Exchange, MAX_IDLE, is_repeatable, keep_alive::LONGEST_SAFE_IDLE};
use crate::{
    descriptors::Descriptors,
    headers::REVISION,
    upload::{Outgoing, Upload},
};

/// RFC 9113 recommends that every server allow this many.
const MAX_STREAMS: usize = 100;

/// Another proxy is pinged after this much silence, and has as long to answer.
const PING: Duration = Duration::from_secs(4);

pub struct Connection {
    sender: SendRequest<Upload>,
    /// How many streams the server allows. Each [`Stream`] holds a reference, so they are counted by that.
    allowed: Arc<AtomicUsize>,
    used: Instant,
}

/// Counts as a stream of its connection until dropped.
pub struct Stream(Arc<AtomicUsize>);

impl Connection {
    fn streams(&self) -> usize {
        Arc::strong_count(&self.allowed) - 1
    }

    pub fn is_usable(&self, max_idle: Duration) -> bool {
        !self.sender.is_closed() && (self.streams() > 0 || self.used.elapsed() < max_idle)
    }

    fn open_stream(&mut self) -> (SendRequest<Upload>, Stream) {
        self.used = Instant::now();
        (self.sender.clone(), Stream(self.allowed.clone()))
    }
}

impl Endpoint {
    pub(super) async fn attempt_http2(
        &self,
        request: &Outgoing,
        may_reuse: bool,
        descriptors: &Descriptors,
    ) -> io::Result<Attempt> {
        // Not every server says GOAWAY before it closes an idle connection.
        let max_idle = if is_repeatable(request) { MAX_IDLE } else { LONGEST_SAFE_IDLE };
        let (is_reused, (mut sender, stream)) = match may_reuse.then(|| self.free_stream(max_idle)).flatten() {
            Some(free) => (true, free),
            None => {
                let is_proxy = request.head.headers.contains_key(REVISION);
                // Boxed, because every request's future would otherwise carry the room for it.
                (false, Box::pin(self.connect_http2(is_proxy, may_reuse, descriptors)).await?)
            }
        };
        Ok(match sender.try_send_request(request.attempt()).await {
            Ok(response) => Ok((response, Exchange::Http2 { _stream: stream })),
            Err(mut error) => {
                let is_unsent = error.take_message().is_some();
                let error = error.into_error();
                let (cause, is_closing) = diagnose(&error, is_reused);
                if is_closing {
                    self.pool().multiplexed.retain(|connection| !Arc::ptr_eq(&connection.allowed, &stream.0));
                }
                Err((error, if is_unsent { Cause::Unprocessed } else { cause }))
            }
        })
    }

    fn free_stream(&self, max_idle: Duration) -> Option<(SendRequest<Upload>, Stream)> {
        let connections = &mut self.pool().multiplexed;
        connections.retain(|connection| connection.is_usable(max_idle));
        connections.iter_mut().find(|one| one.streams() < one.allowed.load(Relaxed)).map(Connection::open_stream)
    }

    async fn connect_http2(
        &self,
        is_proxy: bool,
        may_reuse: bool,
        descriptors: &Descriptors,
    ) -> io::Result<(SendRequest<Upload>, Stream)> {
        let _turn = self.connecting.lock().await;
        if let Some(free) = may_reuse.then(|| self.free_stream(LONGEST_SAFE_IDLE)).flatten() {
            return Ok(free);
        }
        if self.paused_until().is_some() {
            return Err(io::ErrorKind::NotConnected.into());
        }
        let mut client = ebb_net::http::http2_client();
        client.timer(TokioTimer::new()).keep_alive_interval(is_proxy.then_some(PING)).keep_alive_timeout(PING);
        let socket = TokioIo::new(self.connect(descriptors).await?);
        let (sender, mut driver) = client.handshake(socket).await.map_err(io::Error::other)?;

        let allowed = Arc::new(AtomicUsize::new(MAX_STREAMS));
        let published = Arc::downgrade(&allowed);
        tokio::spawn(poll_fn(move |context| {
            let limit = driver.current_max_send_streams().clamp(1, MAX_STREAMS);
            published.upgrade().inspect(|allowed| allowed.store(limit, Relaxed));
            Pin::new(&mut driver).poll(context)
        }));
        let mut connection = Connection { sender, allowed, used: Instant::now() };
        let first = connection.open_stream();
        self.pool().multiplexed.push(connection);
        Ok(first)
    }
}

/// Also says whether the whole connection is ending.
///
/// h2 gives a server's GOAWAY only to the streams that the server has not begun (RFC 9113 §8.7), whatever its code.
fn diagnose(error: &hyper::Error, is_reused: bool) -> (Cause, bool) {
    let lost = if is_reused { Cause::Stale } else { Cause::Other };
    let source = error.source();
    match source.and_then(|source| source.downcast_ref::<h2::Error>()) {
        _ if error.is_canceled() => (Cause::Unprocessed, true),
        Some(h2) if h2.is_remote() && h2.is_go_away() => (Cause::Unprocessed, true),
        Some(h2) if h2.is_remote() && h2.reason() == Some(Reason::REFUSED_STREAM) => (Cause::Unprocessed, false),
        Some(h2) if h2.is_go_away() || h2.is_io() => (lost, true),
        None if !error.is_user() && source.is_some_and(|source| source.is::<io::Error>()) => (lost, true),
        _ => (Cause::Other, false),
    }
}
