//! One attempt to send a request on one connection.

use std::time::Duration;

use http::Response;
use hyper::body::Incoming;

use crate::upload::OutgoingRequest;

/// The longest that an idle connection is kept. Node and uvicorn close theirs after 5 seconds.
pub const IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// `T` keeps the connection or the stream in use while the response's body arrives.
pub type Attempt<T> = Result<(Response<Incoming>, T), (hyper::Error, Cause)>;

/// Why an attempt failed.
pub enum Cause {
    /// The app has not begun the request.
    Unprocessed,
    /// The app closed a connection that had carried other requests, perhaps before it saw this one.
    Stale,
    Other,
}

/// Whether the request can be repeated if it meets a connection that the app is closing.
pub fn is_repeatable(request: &OutgoingRequest) -> bool {
    request.head.method.is_idempotent() && !request.has_body()
}
