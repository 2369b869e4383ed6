//! One client's connection, and the limits on how long it may keep the proxy waiting.

mod answering;
mod socket;
mod stream;
mod target;

use std::{
    convert::Infallible,
    error::Error,
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures::{
    StreamExt,
    future::{AbortHandle, AbortRegistration},
    stream::FuturesUnordered,
};
use http::{
    HeaderValue, Request, StatusCode, Version,
    header::{CONNECTION, UPGRADE},
};
use hyper::{
    body::{Body, Incoming},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{
    answering::StreamExecutor,
    stream::{MAX_LARGE_HEADS, Stream},
};
pub use self::{
    answering::{Answering, OpenBody},
    socket::Socket,
};
use crate::{Proxy, forward, listener::Side, origin::Origin, upload::Outgoing};

/// Longer than cloud load balancers keep an idle connection, so that they close first.
const IDLE: Duration = Duration::from_secs(620);

/// The same, while other clients wait for a descriptor.
const IDLE_IN_SHORTAGE: Duration = Duration::from_secs(2);

/// For the rest of a head that has begun, for taking the end of a response, and for leaving when told to.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// How much TLS may hold that it cannot write yet.
pub const TLS_BUFFER: usize = 32 << 10;

const TOO_SLOW: &str = "the client is too slow";

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

/// The turns to read a large head.
pub struct LargeHeads(Arc<Semaphore>);

impl Default for LargeHeads {
    fn default() -> Self {
        Self(Semaphore::new(MAX_LARGE_HEADS).into())
    }
}

pub struct Client {
    pub(crate) proxy: Arc<Proxy>,
    pub side: Side,
    pub origin: Origin,
    /// Cancelled with [`Proxy::leaving`], and read without a lock that all connections share.
    leaving: CancellationToken,
    abort: AbortHandle,
    must_reset: AtomicBool,
    /// How many it has sent.
    requests: AtomicU32,
    /// How many [`Answering`] there are.
    answers: AtomicU32,
    open_bodies: AtomicU32,
    is_in_head: AtomicBool,
    /// Between its requests, HTTP/2 has other things to say.
    is_multiplexed: AtomicBool,
}

impl Client {
    /// The connection's task is to be abortable by the registration.
    pub(crate) fn new(proxy: &Arc<Proxy>, side: Side, origin: Origin) -> (Arc<Self>, AbortRegistration) {
        let [must_reset, is_in_head, is_multiplexed] = Default::default();
        let [requests, answers, open_bodies] = Default::default();
        let (leaving, proxy, (abort, registration)) =
            (proxy.leaving.child_token(), proxy.clone(), AbortHandle::new_pair());
        let client = Self {
            proxy,
            side,
            origin,
            leaving,
            abort,
            must_reset,
            requests,
            answers,
            open_bodies,
            is_in_head,
            is_multiplexed,
        };
        (client.into(), registration)
    }

    pub fn is_multiplexed(&self) -> bool {
        self.is_multiplexed.load(Relaxed)
    }

    fn is_being_answered(&self) -> bool {
        self.answers.load(Relaxed) > 0
    }

    /// Whether the next bytes belong to the head of an HTTP/1 request.
    fn expects_head(&self) -> bool {
        self.open_bodies.load(Relaxed) == 0 && !self.is_multiplexed.load(Relaxed)
    }

    fn note_head(&self, bytes: &[u8]) {
        if !(bytes.is_empty() || self.is_being_answered()) {
            let is_preface = !self.is_in_head.load(Relaxed) && bytes.starts_with(b"PRI * HTTP/2");
            self.is_multiplexed.store(is_preface, Relaxed);
            self.is_in_head.store(!is_preface, Relaxed);
        }
    }

    fn note_request(&self, version: Version) {
        self.requests.fetch_add(1, Relaxed);
        self.is_in_head.store(false, Relaxed);
        self.is_multiplexed.store(version == Version::HTTP_2, Relaxed);
    }

    /// Whether it should take its next request elsewhere, or let others have their turn.
    fn should_leave(&self) -> bool {
        self.leaving.is_cancelled() || !self.proxy.descriptors.has_room(self.side)
    }

    /// Ends once it has sent no request for too long.
    async fn idle(&self) {
        let long = async { while !self.is_silent_for(IDLE).await {} };
        let short = async {
            loop {
                self.proxy.descriptors.shortage.notified().await;
                if !self.is_being_answered() && Box::pin(self.is_silent_for(IDLE_IN_SHORTAGE)).await {
                    break;
                }
            }
        };
        tokio::select! {
            () = long => {}
            () = short => {}
        }
    }

    async fn is_silent_for(&self, time: Duration) -> bool {
        let requests = self.requests.load(Relaxed);
        sleep(time).await;
        self.requests.load(Relaxed) == requests
    }
}

pub async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    client: Arc<Client>,
    close: CancellationToken,
) -> Outcome {
    let service = service_fn(|request: Request<Incoming>| {
        let (client, is_http1) = (client.clone(), request.version() <= Version::HTTP_11);
        // All this comes before hyper's next read.
        client.note_request(request.version());
        let mut answering = Answering::new(client.clone(), &request);
        let body = (is_http1 && !request.body().is_end_stream()).then(|| OpenBody::new(&client));
        let upgrade = (is_http1 && request.headers().contains_key(UPGRADE)).then(|| OpenBody::new(&client));
        let request = Outgoing::new(request, body);
        async move {
            answering.attach_stream();
            let mut response = forward::answer(&client, request, answering).await;
            upgrade
                .filter(|_| response.status() != StatusCode::SWITCHING_PROTOCOLS)
                .into_iter()
                .for_each(OpenBody::end);
            if is_http1 && client.should_leave() {
                response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let (server, stream) = (ebb_net::http::server(StreamExecutor), Stream::new(stream, client.clone()));
    let mut connection = pin!(server.serve_connection_with_upgrades(TokioIo::new(stream), service));

    tokio::select! {
        biased;
        outcome = drive(connection.as_mut(), || client.is_in_head.load(Relaxed)) => return outcome,
        () = polled_on_its_own_wakes(close.run_until_cancelled(client.idle())) => {}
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

/// Spares each wake-up of a connection the locks that `future` takes, one of which all connections share.
async fn polled_on_its_own_wakes(future: impl Future) {
    FuturesUnordered::from_iter([future]).next().await;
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
        let (client, _) = Client::new(&Arc::default(), Side::Public, Origin::new([127, 0, 0, 1].into(), false));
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
