//! A request's hold on its client's connection.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use futures::future::{AbortHandle, abortable};
use http::{Request, Version, header::TE};

use super::{Client, TLS_BUFFER};
use crate::backpressure::READ_SIZE;

tokio::task_local! {
    /// Ends the task of an HTTP/2 stream, which resets the stream.
    static STREAM: AbortHandle;
}

/// Gives each HTTP/2 stream a task that can be ended. hyper does not poll a body while its client grants no window, so
/// an error in the body would never be seen.
#[derive(Clone)]
pub struct StreamExecutor;

impl<F: Future<Output: Send> + Send + 'static> hyper::rt::Executor<F> for StreamExecutor {
    fn execute(&self, stream: F) {
        let (stream, handle) = abortable(stream);
        tokio::spawn(STREAM.scope(handle, stream));
    }
}

/// Held until the client has been sent the app's response, or has run out of time to take it.
pub struct Answering {
    client: Arc<Client>,
    version: Version,
    takes_trailers: bool,
    stream: Option<AbortHandle>,
}

impl Answering {
    pub(super) fn new<B>(client: Arc<Client>, request: &Request<B>) -> Self {
        client.answers.fetch_add(1, Relaxed);
        let version = request.version();
        let takes_trailers = version == Version::HTTP_2 && request.headers().contains_key(TE);
        Self { client, version, takes_trailers, stream: None }
    }

    /// To be called in the request's own task.
    pub(super) fn attach_stream(&mut self) {
        self.stream = STREAM.try_with(AbortHandle::clone).ok();
    }

    /// Whether trailers that the head did not announce reach the client.
    pub fn takes_trailers(&self) -> bool {
        self.takes_trailers
    }

    /// How much of the response to read at a time. TLS keeps a second copy of what it cannot write.
    pub fn read_size(&self) -> usize {
        if self.client.origin.is_secure { TLS_BUFFER - (1 << 10) } else { READ_SIZE }
    }

    /// The response is about to be cut short. For HTTP/1.0, a connection that closes normally is a whole body.
    pub fn mark_cut(&self) {
        self.client.must_reset.fetch_or(self.version == Version::HTTP_10, Relaxed);
    }

    /// Drops the response with all that is unwritten of it.
    pub fn abort(&self) {
        self.stream.as_ref().map_or_else(|| self.abort_connection(), AbortHandle::abort);
    }

    pub fn abort_connection(&self) {
        self.client.must_reset.store(true, Relaxed);
        self.client.abort.abort();
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.client.answers.fetch_sub(1, Relaxed);
    }
}

/// An HTTP/1 request's body, or another protocol that it asks for, is what the client sends next.
///
/// If it is dropped without [`OpenBody::end`], the rest of the connection's bytes pass as they are.
pub struct OpenBody(Arc<Client>);

impl OpenBody {
    pub(super) fn new(client: &Arc<Client>) -> Self {
        client.open_bodies.fetch_add(1, Relaxed);
        Self(client.clone())
    }

    pub fn end(self) {
        self.0.open_bodies.fetch_sub(1, Relaxed);
    }
}
