//! What a client's connection is doing now. The connection's task, its stream and its requests all share this.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    task::Context,
};

use futures::{future::AbortHandle, task::AtomicWaker};
use http::Version;

pub struct ConnectionState {
    pub is_tls: bool,
    /// Ends the connection's task.
    abort: AbortHandle,
    must_reset: AtomicBool,
    requests: AtomicU32,
    open_responses: AtomicU32,
    /// How many bodies are open.
    open_bodies: AtomicU32,
    body_ended: AtomicWaker,
    /// How many responses hyper has yet to take, or to take the rest of.
    unsent_responses: AtomicU32,
    /// Whether hyper has written all that it has taken, and keeps the connection open.
    is_flushed: AtomicBool,
    is_in_head: AtomicBool,
    /// On an HTTP/2 connection, the bytes between requests are not the start of a head.
    is_http2: AtomicBool,
}

impl ConnectionState {
    pub fn new(is_tls: bool, abort: AbortHandle) -> Arc<Self> {
        let [must_reset, is_flushed, is_in_head, is_http2] = Default::default();
        let [requests, open_responses, open_bodies, unsent_responses] = Default::default();
        Arc::new(Self {
            is_tls,
            abort,
            must_reset,
            requests,
            open_responses,
            open_bodies,
            body_ended: AtomicWaker::new(),
            unsent_responses,
            is_flushed,
            is_in_head,
            is_http2,
        })
    }

    /// How many requests the client has sent.
    pub fn requests(&self) -> u32 {
        self.requests.load(Relaxed)
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2.load(Relaxed)
    }

    /// Whether the client has sent a part of an HTTP/1 request's head, and not the rest.
    pub fn is_in_head(&self) -> bool {
        self.is_in_head.load(Relaxed)
    }

    /// Whether the next bytes belong to the head of an HTTP/1 request.
    pub fn expects_head(&self) -> bool {
        self.open_bodies.load(Relaxed) == 0 && !self.is_http2()
    }

    pub fn has_open_response(&self) -> bool {
        self.open_responses.load(Relaxed) > 0
    }

    /// Whether every HTTP/1 request has been read to its end, and hyper has taken the whole of its response.
    pub fn has_answered_all(&self) -> bool {
        self.unsent_responses.load(Relaxed) == 0 && self.expects_head() && !self.is_in_head()
    }

    /// Whether hyper, which has just been polled, has nothing left to do. If a request's body outlasts its response, the
    /// task wakes when that body ends.
    pub fn is_between_requests(&self, context: &Context) -> bool {
        if self.unsent_responses.load(Relaxed) == 0 && !self.expects_head() {
            self.body_ended.register(context.waker());
        }
        self.has_answered_all() && self.is_flushed.load(Relaxed)
    }

    pub fn set_flushed(&self, is_flushed: bool) {
        self.is_flushed.store(is_flushed, Relaxed);
    }

    pub fn add_unsent_response(&self) {
        self.unsent_responses.fetch_add(1, Relaxed);
    }

    /// The response's end may still be in hyper's buffer.
    pub fn remove_unsent_response(&self) {
        self.set_flushed(false);
        self.unsent_responses.fetch_sub(1, Relaxed);
    }

    pub fn begin_head(&self) {
        self.is_in_head.store(true, Relaxed);
    }

    pub fn begin_http2(&self) {
        self.is_http2.store(true, Relaxed);
        self.is_in_head.store(false, Relaxed);
    }

    pub fn record_head_bytes(&self, bytes: &[u8]) {
        if !(bytes.is_empty() || self.has_open_response()) {
            let is_preface = !self.is_in_head() && bytes.starts_with(b"PRI * HTTP/2");
            self.is_http2.store(is_preface, Relaxed);
            self.is_in_head.store(!is_preface, Relaxed);
        }
    }

    /// The request's response is open until [`Self::end_response`].
    pub fn begin_request(&self, version: Version) {
        self.requests.fetch_add(1, Relaxed);
        self.is_in_head.store(false, Relaxed);
        self.is_http2.store(version == Version::HTTP_2, Relaxed);
        self.open_responses.fetch_add(1, Relaxed);
    }

    pub fn end_response(&self) {
        self.open_responses.fetch_sub(1, Relaxed);
    }

    /// Makes the connection end with a TCP reset instead of a normal close.
    pub fn reset_on_close(&self) {
        self.must_reset.store(true, Relaxed);
    }

    pub fn must_reset(&self) -> bool {
        self.must_reset.load(Relaxed)
    }

    pub fn abort(&self) {
        self.reset_on_close();
        self.abort.abort();
    }
}

/// Marks that the client's next bytes are an HTTP/1 request's body, or the protocol that it asked to upgrade to.
///
/// If this is dropped without [`OpenBody::end`], the rest of the connection's bytes pass unchanged.
pub struct OpenBody(Arc<ConnectionState>);

impl OpenBody {
    pub fn new(connection: &Arc<ConnectionState>) -> Self {
        connection.open_bodies.fetch_add(1, Relaxed);
        Self(connection.clone())
    }

    pub fn end(self) {
        self.0.open_bodies.fetch_sub(1, Relaxed);
        self.0.body_ended.wake();
    }
}
