//! Serves HTTP on one client's connection, and limits how long the client may keep the proxy waiting.
//!
//! hyper's buffers are most of a connection's memory. So hyper has an HTTP/1 connection only while requests come, and
//! between them the connection is parked: it is a socket that waits for bytes.

mod idle;
mod request_line;
mod service;
mod stream;
mod when_woken;

use std::{
    error::Error,
    future::poll_fn,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use ebb_net::http::{PARSER_HEAD_BYTES, PARSER_HEADERS};
use futures::{FutureExt, TryFutureExt};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::{
    io::AsyncWriteExt,
    time::{Instant, Sleep, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

pub use self::stream::Transport;
use self::{idle::until_idle, stream::ClientStream, when_woken::when_woken};
use crate::{
    client::Client, connection_state::ConnectionState, descriptors::ClientPermit, memory::MemoryEstimate,
    response_guard::StreamExecutor,
};

/// For the rest of a request's head, once its first bytes have come.
const HEAD_TIMEOUT: Duration = Duration::from_secs(30);

/// For a client with no open response to close its connection, once the proxy has asked it to.
pub const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

/// A connection whose next request comes within this time is busy. It is parked only after this long without a request,
/// and any other connection as soon as its response has left.
pub const BUSY_INTERVAL: Duration = Duration::from_millis(50);

/// About how much memory hyper takes for a connection.
const HYPER_BYTES: usize = 19 << 10;

const TOO_SLOW: &str = "the client is too slow";

type ConnectionResult<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

/// Ready when the connection should be shut down gracefully.
trait Stop: Future<Output = ()> + Unpin {}

impl<F: Future<Output = ()> + Unpin> Stop for F {}

/// Cancelling `close` shuts the connection down gracefully.
pub async fn serve(
    transport: impl Transport,
    permit: ClientPermit,
    client: Arc<Client>,
    close: CancellationToken,
) -> ConnectionResult {
    let mut stream = Box::new(ClientStream::new(transport, permit, client.clone()));
    // Polling this takes a lock that all connections share.
    let stop = pin!(close.run_until_cancelled(until_idle(&client)).map(drop));
    let mut stop = when_woken(stop);
    loop {
        let parked = Instant::now();
        let has_bytes = tokio::select! {
            biased;
            has_bytes = poll_fn(|context| stream.poll_has_bytes(context)) => has_bytes?,
            () = &mut stop => false,
        };
        if !has_bytes {
            return Ok(Box::pin(timeout(CLOSE_TIMEOUT, stream.shutdown())).await.map_err(|_| TOO_SLOW)??);
        }
        let is_new = client.connection.requests() == 0;
        let next = if is_new && client.connection.is_http2() {
            Next::Http2(stream)
        } else {
            let is_busy = !is_new && parked.elapsed() < BUSY_INTERVAL;
            // Boxed, because a parked connection would otherwise carry the room for it.
            Box::pin(serve_http1(stream, &client, &mut stop, is_busy)).await?
        };
        match next {
            Next::Park(idle) => stream = idle,
            Next::Http2(stream) => return Box::pin(serve_http2(stream, &client, &mut stop)).await,
            Next::Done => return Ok(()),
        }
    }
}

enum Next<S: Transport> {
    Park(Box<ClientStream<S>>),
    Http2(Box<ClientStream<S>>),
    Done,
}

async fn serve_http1<S: Transport>(
    stream: Box<ClientStream<S>>,
    client: &Arc<Client>,
    stop: &mut impl Stop,
    is_busy: bool,
) -> ConnectionResult<Next<S>> {
    let (state, _memory) = (&*client.connection, MemoryEstimate::new(HYPER_BYTES));
    let mut connection = http1::Builder::new()
        .max_buf_size(PARSER_HEAD_BYTES)
        .max_headers(PARSER_HEADERS)
        .serve_connection(TokioIo::new(stream), service::new(client.clone()))
        .with_upgrades();

    let (mut head_timer, mut quiet_timer) = (None, QuietTimer::default());
    let end = poll_fn(|context| {
        if let Poll::Ready(result) = connection.poll_unpin(context) {
            return Poll::Ready(Http1End::Closed(result));
        }
        if !state.is_in_head() {
            head_timer = None;
        } else if head_timer.get_or_insert_with(|| Box::pin(sleep(HEAD_TIMEOUT))).poll_unpin(context).is_ready() {
            return Poll::Ready(Http1End::HeadTimedOut);
        }
        if stop.poll_unpin(context).is_ready() {
            return Poll::Ready(Http1End::Stopped);
        }
        let may_park = state.is_between_requests(context) && (!is_busy || quiet_timer.poll(state, context).is_ready());
        if may_park { Poll::Ready(Http1End::Idle) } else { Poll::Pending }
    })
    .await;

    let is_http2 = match end {
        Http1End::Idle => false,
        Http1End::Closed(Err(error)) if error.is_parse_version_h2() && state.requests() == 0 => true,
        Http1End::Closed(result) => return Ok(result.map(|()| Next::Done)?),
        Http1End::HeadTimedOut => return Err(TOO_SLOW.into()),
        Http1End::Stopped => {
            Pin::new(&mut connection).graceful_shutdown();
            return until_closed(connection.err_into(), state).await.map(|()| Next::Done);
        }
    };
    let Some(http1::Parts { io, read_buf, .. }) = connection.into_parts() else { return Ok(Next::Done) };
    let mut stream = io.into_inner();
    if is_http2 {
        state.begin_http2();
        stream.unread(&read_buf);
        return Ok(Next::Http2(stream));
    }
    // Some clients send a line break after a body. Anything else is the start of a pipelined request.
    if !matches!(&*read_buf, b"" | b"\r\n") {
        state.begin_head();
        stream.unread(&read_buf);
    }
    Ok(Next::Park(stream))
}

enum Http1End {
    Closed(hyper::Result<()>),
    HeadTimedOut,
    Stopped,
    Idle,
}

async fn serve_http2(
    stream: Box<ClientStream<impl Transport>>,
    client: &Arc<Client>,
    stop: &mut impl Stop,
) -> ConnectionResult {
    let _memory = MemoryEstimate::new(HYPER_BYTES);
    let server = ebb_net::http::server(StreamExecutor).http2_only();
    let mut connection = pin!(server.serve_connection(TokioIo::new(stream), service::new(client.clone())));
    tokio::select! {
        biased;
        result = connection.as_mut() => return result,
        () = stop => {}
    }
    connection.as_mut().graceful_shutdown();
    until_closed(connection, &client.connection).await
}

async fn until_closed(
    mut connection: impl Future<Output = ConnectionResult> + Unpin,
    state: &ConnectionState,
) -> ConnectionResult {
    loop {
        let is_waiting_for_client = !state.has_open_response();
        match timeout(CLOSE_TIMEOUT, &mut connection).await {
            Ok(result) => return result,
            Err(_) if is_waiting_for_client => return Err(TOO_SLOW.into()),
            Err(_) => {}
        }
    }
}

/// Ready once a whole [`BUSY_INTERVAL`] has passed with no request. It is set once in an interval, not for each request.
#[derive(Default)]
struct QuietTimer(Option<(Pin<Box<Sleep>>, u32)>);

impl QuietTimer {
    fn poll(&mut self, state: &ConnectionState, context: &mut Context) -> Poll<()> {
        loop {
            let (timer, requests) = self.0.get_or_insert_with(|| (Box::pin(sleep(BUSY_INTERVAL)), state.requests()));
            ready!(timer.poll_unpin(context));
            if *requests == state.requests() {
                return Poll::Ready(());
            }
            self.0 = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, duplex},
        time::Instant,
    };

    use super::{idle::IDLE_TIMEOUT, *};
    use crate::{listener_role::ListenerRole, origin::Origin};

    /// How long a client keeps its connection if it sends `first`, and then `again` every few seconds.
    async fn lifetime(first: &[u8], again: &[u8]) -> Duration {
        let ((mut ours, theirs), start) = (duplex(4096), Instant::now());
        let (client, _) = Client::new(&Arc::default(), ListenerRole::Public, Origin::new([127, 0, 0, 1].into(), false));
        let permit = client.proxy.descriptors.admit_client();
        let send = async {
            ours.write_all(first).await.unwrap();
            loop {
                while timeout(Duration::from_secs(7), ours.read_u8()).await.is_ok_and(|it| it.is_ok()) {}
                ours.write_all(again).await.unwrap();
            }
        };
        tokio::select! {
            biased;
            _ = serve(theirs, permit, client.into(), CancellationToken::new()) => start.elapsed(),
            never = send => never,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn client_that_sends_a_head_slowly_or_nothing_is_disconnected() {
        let request = b"GET / HTTP/1.1\r\nhost: a\r\n\r\n";
        let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        assert_eq!(lifetime(b"GET /", b"a").await, HEAD_TIMEOUT);
        assert_eq!(lifetime(request, b"G").await, Duration::from_secs(7) + HEAD_TIMEOUT);
        assert_eq!(lifetime(b"", b"").await, IDLE_TIMEOUT);
        assert_eq!(lifetime(request, b"").await, 2 * IDLE_TIMEOUT);
        assert_eq!(lifetime(preface, b"").await, IDLE_TIMEOUT + CLOSE_TIMEOUT);
    }
}
