//! Accepts connections, and lets go of them without losing a request.

use std::{
    convert::Infallible,
    future::poll_fn,
    net::IpAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
    time::Duration,
};

use futures::FutureExt;
use http::{HeaderValue, Version, header::CONNECTION};
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{
    Proxy,
    endpoint::{CONNECTION_WINDOW, STREAM_WINDOW},
    forward,
    headers::{MAX_HEAD_BYTES, MAX_HEADERS},
    origin::Origin,
};

/// Longer than cloud load balancers keep an idle connection, so that they close first.
const IDLE: Duration = Duration::from_secs(620);

/// A stopping proxy accepts connections until none has come for this long: its endpoints have been withdrawn.
const QUIET: Duration = Duration::from_secs(3);
pub const MAX_WITHDRAWAL: Duration = Duration::from_secs(30);

const HANDSHAKE: Duration = Duration::from_secs(10);

const MAX_STREAMS: u32 = 1000;

/// hyper refuses a head with no word of why, so it stops only at this many times the stated limits.
const HEADROOM: usize = 2;

/// Which listener a request came to. That alone decides what it may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Public,
    Internal,
    /// For public hosts, behind the gateway of an ingress class, which has decided what its clients may reach.
    Gateway,
    Peer,
}

pub struct Door {
    pub listener: TcpListener,
    pub side: Side,
    pub tls: Option<TlsAcceptor>,
}

impl Door {
    pub fn plain(listener: TcpListener, side: Side) -> Self {
        Self { listener, side, tls: None }
    }
}

pub struct Client {
    pub(crate) proxy: Arc<Proxy>,
    pub side: Side,
    pub origin: Origin,
    /// Cancelled with [`Proxy::leaving`], and read without a lock that all connections share.
    leaving: CancellationToken,
    had_request: AtomicBool,
}

/// Once the proxy is leaving, it accepts for at most `withdrawal`, and then waits for the requests that it has.
pub async fn serve(proxy: &Arc<Proxy>, mut listeners: Vec<Door>, withdrawal: Duration) {
    let close = CancellationToken::new();
    while proxy.leaving.run_until_cancelled(accept(proxy, &listeners, &close)).await.is_some() {}
    let left = Instant::now();
    while left.elapsed() < withdrawal && timeout(QUIET, accept(proxy, &listeners, &close)).await.is_ok() {}

    // To finish a request, an app may have to call another, and on one machine there is no other proxy to ask.
    listeners.retain(|door| door.side == Side::Internal);
    close.cancel();
    proxy.work.close();
    while !proxy.work.is_empty() {
        let late = CancellationToken::new();
        tokio::select! {
            () = proxy.work.wait() => {}
            () = accept(proxy, &listeners, &late) => drop(tokio::spawn(sleep(QUIET).map(move |()| late.cancel()))),
        }
    }
}

async fn accept(proxy: &Arc<Proxy>, listeners: &[Door], close: &CancellationToken) {
    let (accepted, door) = poll_fn(|context| {
        // A flood on one listener must not starve the others.
        let in_turn = listeners.iter().cycle().skip(fastrand::usize(..=listeners.len())).take(listeners.len());
        let mut polls = in_turn.map(|door| door.listener.poll_accept(context).map(|accepted| (accepted, door)));
        polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
    })
    .await;
    match accepted {
        Ok((stream, from)) => admit(proxy, stream, from.ip().to_canonical(), door, close.child_token()),
        Err(error) => {
            tracing::warn!("cannot accept a connection: {error}");
            sleep(Duration::from_millis(100)).await;
        }
    }
}

fn admit(proxy: &Arc<Proxy>, stream: TcpStream, from: IpAddr, door: &Door, close: CancellationToken) {
    if (door.side == Side::Peer && !proxy.peers.read().contains(&from)) || stream.set_nodelay(true).is_err() {
        return;
    }
    let client = Client {
        proxy: proxy.clone(),
        side: door.side,
        origin: Origin::new(from, door.tls.is_some()),
        leaving: proxy.leaving.child_token(),
        had_request: AtomicBool::new(false),
    };
    match door.tls.clone() {
        None => proxy.work.spawn(converse(stream, Arc::new(client), close)),
        Some(tls) => proxy.work.spawn(async move {
            match timeout(HANDSHAKE, tls.accept(stream)).await.unwrap_or_else(|late| Err(late.into())) {
                Ok(stream) => converse(stream, Arc::new(client), close).await,
                Err(error) => tracing::debug!("a TLS handshake failed: {error}"),
            }
        }),
    };
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    client: Arc<Client>,
    close: CancellationToken,
) {
    let service = service_fn(|request: http::Request<_>| {
        let (client, version) = (client.clone(), request.version());
        client.had_request.store(true, Relaxed);
        async move {
            let mut response = forward::answer(&client, request).await;
            if version <= Version::HTTP_11 && client.leaving.is_cancelled() {
                response.headers_mut().entry(CONNECTION).or_insert(HeaderValue::from_static("close"));
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut server = auto::Builder::new(TokioExecutor::new());
    server
        .http1()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE)
        .max_buf_size(HEADROOM * MAX_HEAD_BYTES)
        .max_headers(HEADROOM * MAX_HEADERS);
    server
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size((HEADROOM * MAX_HEAD_BYTES) as u32)
        .initial_stream_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW);
    let mut connection = pin!(server.serve_connection_with_upgrades(TokioIo::new(stream), service));

    // hyper times only HTTP/1, and only once it knows that this is the protocol.
    let idle = async {
        sleep(IDLE).await;
        while client.had_request.swap(false, Relaxed) {
            sleep(IDLE).await;
        }
    };
    let result = tokio::select! {
        biased;
        result = &mut connection => result,
        _ = close.run_until_cancelled(idle) => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = result {
        tracing::debug!("a client's connection failed: {error}");
    }
}
