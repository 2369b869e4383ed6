//! Counts a response as open on its client's connection, and can abort it.

use std::sync::Arc;

use futures::future::{AbortHandle, abortable};
use http::{Request, Version, header::TE};

use crate::{
    backpressure::{READ_SIZE, TLS_BUFFER_SIZE},
    connection_state::ConnectionState,
};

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
pub struct ResponseGuard {
    connection: Arc<ConnectionState>,
    version: Version,
    takes_trailers: bool,
    stream: Option<AbortHandle>,
}

impl ResponseGuard {
    pub fn begin<B>(connection: Arc<ConnectionState>, request: &Request<B>) -> Self {
        let version = request.version();
        connection.begin_request(version);
        let takes_trailers = version == Version::HTTP_2 && request.headers().contains_key(TE);
        Self { connection, version, takes_trailers, stream: None }
    }

    /// Must be called in the task that handles the request.
    pub fn attach_stream(&mut self) {
        self.stream = STREAM.try_with(AbortHandle::clone).ok();
    }

    /// Whether trailers that the head did not announce reach the client.
    pub fn takes_trailers(&self) -> bool {
        self.takes_trailers
    }

    /// How much of the response to read at a time. TLS keeps a second copy of what it cannot write.
    pub fn read_size(&self) -> usize {
        if self.connection.is_tls { TLS_BUFFER_SIZE - (1 << 10) } else { READ_SIZE }
    }

    /// The response is about to be cut short. An HTTP/1.0 client would take a normal close for the end of the body.
    pub fn mark_truncated(&self) {
        if self.version == Version::HTTP_10 {
            self.connection.reset_on_close();
        }
    }

    /// Drops the response, including the frames that have not been written yet.
    pub fn abort(&self) {
        self.stream.as_ref().map_or_else(|| self.abort_connection(), AbortHandle::abort);
    }

    pub fn abort_connection(&self) {
        self.connection.abort();
    }
}

impl Drop for ResponseGuard {
    fn drop(&mut self) {
        self.connection.end_response();
    }
}
