//! hyper's servers and clients, with ebb's limits in place of hyper's and h2's defaults.

use hyper::client::conn::{http1, http2};
use hyper_util::{rt::TokioExecutor, server::conn::auto};

/// The limits on the head of a request or a response.
pub const MAX_HEADERS: usize = 2000;
pub const MAX_HEAD_BYTES: usize = 1 << 20;

/// The parsers' limits are higher. That leaves room for the headers that the proxy adds, and lets the proxy answer with
/// an error that names the limit, which h2 cannot do.
pub const PARSER_HEADERS: usize = 2 * MAX_HEADERS;
pub const PARSER_HEAD_BYTES: usize = 2 * MAX_HEAD_BYTES;

/// Concurrent streams on a client's HTTP/2 connection.
pub const MAX_STREAMS: u32 = 1000;

/// How much of an upload an HTTP/2 client may send before anything reads it.
pub const UPLOAD_WINDOW: u32 = 256 << 10;

/// How much of a response an HTTP/2 app may send before the client takes it.
const RESPONSE_WINDOW: u32 = 64 << 10;

/// h2 closes a connection after this many malformed streams in total. A gateway's connection lives for days, and
/// carries the mistakes of all its clients.
const MAX_MALFORMED_STREAMS: usize = 20_000;

/// Stalled streams must not use up the window of their connection. That window is twice the sum of the streams'
/// windows, because h2 announces freed space late.
const fn connection_window(stream_window: u32) -> u32 {
    2 * MAX_STREAMS * stream_window
}

pub fn server<E>(executor: E) -> auto::Builder<E> {
    let mut server = auto::Builder::new(executor);
    server.http1().max_buf_size(PARSER_HEAD_BYTES).max_headers(PARSER_HEADERS);
    server
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(PARSER_HEAD_BYTES as u32)
        // A client may cancel every stream that it has open, as a browser does when it leaves a page.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .max_local_error_reset_streams(MAX_MALFORMED_STREAMS)
        .initial_stream_window_size(UPLOAD_WINDOW)
        .initial_connection_window_size(connection_window(UPLOAD_WINDOW));
    server
}

pub fn http1_client() -> http1::Builder {
    let mut client = http1::Builder::new();
    // `max_header_size` also covers trailers.
    client.max_buf_size(PARSER_HEAD_BYTES).max_header_size(PARSER_HEAD_BYTES).max_headers(PARSER_HEADERS);
    // Browsers and Go take both. hyper passes the headers on in their proper form.
    client.allow_spaces_after_header_name_in_responses(true).allow_obsolete_multiline_headers_in_responses(true);
    client
}

pub fn http2_client() -> http2::Builder<TokioExecutor> {
    let mut client = http2::Builder::new(TokioExecutor::new());
    client
        .max_header_list_size(PARSER_HEAD_BYTES as u32)
        .max_local_error_reset_streams(MAX_MALFORMED_STREAMS)
        .initial_stream_window_size(RESPONSE_WINDOW)
        .initial_connection_window_size(connection_window(RESPONSE_WINDOW));
    client
}
