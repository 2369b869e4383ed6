//! One client's connection, and the limits on how long it may keep the proxy waiting.

use std::{
    convert::Infallible,
    error::Error,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use http::{HeaderValue, Version, header::CONNECTION};
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    time::{sleep, timeout},
};
use tokio_util::{io::InspectReader, sync::CancellationToken};

use crate::{
    Proxy,
    endpoint::{CONNECTION_WINDOW, STREAM_WINDOW},
    forward,
    headers::{MAX_HEAD_BYTES, MAX_HEADERS},
    listener::Side,
    origin::Origin,
};

/// Longer than cloud load balancers keep an idle connection, so that they close first.
const IDLE: Duration = Duration::from_secs(620);

/// For the rest of a head that has begun, for taking the end of a response, and for leaving when told to.
pub const PATIENCE: Duration = Duration::from_secs(30);

const MAX_STREAMS: u32 = 1000;

/// Another proxy's requests must wait in their revision's queue, where they count, and not for a stream or a window.
const PEER_LIMIT: u32 = i32::MAX as u32;

/// hyper refuses a head with no word of why, so it stops only at this many times the stated limits.
const HEADROOM: usize = 2;

const TOO_SLOW: &str = "the client is too slow";

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// Held until the app's response has ended or timed out, whether or not the client has read it.
pub type Answering = Arc<()>;

pub struct Client {
    pub(crate) proxy: Arc<Proxy>,
    pub side: Side,
    pub origin: Origin,
    /// Cancelled with [`Proxy::leaving`], and read without a lock that all connections share.
    leaving: CancellationToken,
    had_request: AtomicBool,
    answering: Answering,
    is_in_head: AtomicBool,
    /// Between its requests, HTTP/2 has other things to say.
    is_multiplexed: AtomicBool,
}

impl Client {
    pub(crate) fn new(proxy: &Arc<Proxy>, side: Side, origin: Origin) -> Arc<Self> {
        let [had_request, is_in_head, is_multiplexed] = Default::default();
        let (leaving, proxy, answering) = (proxy.leaving.child_token(), proxy.clone(), Answering::default());
        Arc::new(Self { proxy, side, origin, leaving, had_request, answering, is_in_head, is_multiplexed })
    }

    fn is_being_answered(&self) -> bool {
        Arc::strong_count(&self.answering) > 1
    }

    fn note_bytes(&self, bytes: &[u8]) {
        if !(bytes.is_empty() || self.is_being_answered() || self.is_multiplexed.load(Relaxed)) {
            let is_preface = !self.is_in_head.load(Relaxed) && bytes.starts_with(b"PRI * HTTP/2");
            self.is_multiplexed.store(is_preface, Relaxed);
            self.is_in_head.store(!is_preface, Relaxed);
        }
    }

    fn note_request(&self, version: Version) -> Answering {
        self.had_request.store(true, Relaxed);
        self.is_in_head.store(false, Relaxed);
        self.is_multiplexed.store(version == Version::HTTP_2, Relaxed);
        self.answering.clone()
    }
}

pub async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    client: Arc<Client>,
    close: CancellationToken,
) -> Outcome {
    let service = service_fn(|request: http::Request<_>| {
        let (client, version) = (client.clone(), request.version());
        let answering = client.note_request(version);
        async move {
            let mut response = forward::answer(&client, request, answering).await;
            if version <= Version::HTTP_11 && client.leaving.is_cancelled() {
                response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server.http1().max_buf_size(HEADROOM * MAX_HEAD_BYTES).max_headers(HEADROOM * MAX_HEADERS);
    let (streams, window) =
        if client.side == Side::Peer { (PEER_LIMIT, PEER_LIMIT) } else { (MAX_STREAMS, CONNECTION_WINDOW) };
    server
        .http2()
        .max_concurrent_streams(streams)
        .max_header_list_size((HEADROOM * MAX_HEAD_BYTES) as u32)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(window);
    let reader = client.clone();
    let stream = InspectReader::new(stream, move |bytes| reader.note_bytes(bytes));
    let mut connection = pin!(server.serve_connection_with_upgrades(TokioIo::new(stream), service));

    let idle = async {
        sleep(IDLE).await;
        while client.had_request.swap(false, Relaxed) {
            sleep(IDLE).await;
        }
    };
    tokio::select! {
        biased;
        outcome = drive(connection.as_mut(), || client.is_in_head.load(Relaxed)) => return outcome,
        _ = close.run_until_cancelled(idle) => {}
    }
    connection.as_mut().graceful_shutdown();
    loop {
        let is_their_turn = !client.is_being_answered();
        match timeout(PATIENCE, connection.as_mut()).await {
            Ok(outcome) => return outcome,
            Err(_) if is_their_turn => return Err(TOO_SLOW.into()),
            Err(_) => {}
        }
    }
}

/// Fails once it has been the client's turn for too long.
async fn drive(mut connection: Pin<&mut impl Future<Output = Outcome>>, is_their_turn: impl Fn() -> bool) -> Outcome {
    let mut patience = None;
    poll_fn(|context| match connection.as_mut().poll(context) {
        Poll::Pending if is_their_turn() => {
            let patience = patience.get_or_insert_with(|| Box::pin(sleep(PATIENCE)));
            patience.as_mut().poll(context).map(|()| Err(TOO_SLOW.into()))
        }
        outcome => {
            patience = None;
            outcome
        }
    })
    .await
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt, duplex},
        time::Instant,
    };

    use super::*;

    /// How long a client keeps its connection if it sends `first`, and then `again` every few seconds.
    async fn lifetime(first: &[u8], again: &[u8]) -> Duration {
        let ((mut ours, theirs), start) = (duplex(4096), Instant::now());
        let client = Client::new(&Arc::default(), Side::Public, Origin::new([127, 0, 0, 1].into(), false));
        let talk = async {
            ours.write_all(first).await.unwrap();
            loop {
                while timeout(Duration::from_secs(7), ours.read_u8()).await.is_ok_and(|it| it.is_ok()) {}
                ours.write_all(again).await.unwrap();
            }
        };
        tokio::select! {
            biased;
            _ = converse(theirs, client, CancellationToken::new()) => start.elapsed(),
            never = talk => never,
        }
    }

    #[tokio::test(start_paused = true)]
    async fn client_that_dribbles_a_head_or_says_nothing_is_let_go() {
        let request = b"GET / HTTP/1.1\r\nhost: a\r\n\r\n";
        let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";
        assert_eq!(lifetime(b"GET /", b"a").await, PATIENCE);
        assert_eq!(lifetime(request, b"G").await, Duration::from_secs(7) + PATIENCE);
        assert_eq!(lifetime(b"", b"").await, IDLE);
        assert_eq!(lifetime(request, b"").await, 2 * IDLE);
        assert_eq!(lifetime(preface, b"").await, IDLE + PATIENCE);
    }
}
