//! Accepts connections, and stops doing so without losing a request.

use std::{
    future::poll_fn,
    io,
    net::{IpAddr, SocketAddr},
    pin::pin,
    sync::Arc,
    task::Poll,
    time::Duration,
};

use ebb_link::{Principal, proxy::MAX_DRAIN_EXTENSION};
use futures::{FutureExt, future::Abortable};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_rustls::{TlsAcceptor, server::TlsStream};
use tokio_util::sync::CancellationToken;

use crate::{
    backpressure::TLS_BUFFER_SIZE, client::Client, connection, listener_role::ListenerRole, memory::MemoryEstimate,
    origin::Origin, proxy::Proxy, proxy_protocol, workers::Workers, write_batch::BatchedStream,
};

/// After its drain time, a stopping proxy accepts connections until none has come for this long.
const QUIET_PERIOD: Duration = Duration::from_secs(3);

const TLS_HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// About how much memory TLS adds to a connection.
const TLS_BYTES: usize = 8 << 10;

pub struct Listener {
    pub socket: TcpListener,
    pub role: ListenerRole,
    pub security: Security,
}

#[derive(Clone)]
pub enum Security {
    Plain,
    Tls(TlsAcceptor),
    /// The client must have a proxy's certificate.
    MutualTls,
}

impl Listener {
    pub fn plain(socket: TcpListener, role: ListenerRole) -> Self {
        Self { socket, role, security: Security::Plain }
    }

    pub fn for_peers(socket: TcpListener) -> Self {
        Self { socket, role: ListenerRole::Peer, security: Security::MutualTls }
    }
}

/// Once the proxy is stopping, it accepts for `drain_time`, and then waits for its open requests.
pub async fn serve(proxy: &Arc<Proxy>, listeners: Vec<Listener>, drain_time: Duration) -> io::Result<()> {
    let (mut server, close) = (Server { proxy, listeners, workers: Workers::start()? }, CancellationToken::new());
    while proxy.stopping.run_until_cancelled(server.accept(&close)).await.is_some() {}
    let mut end = Instant::now() + drain_time;
    let latest = if drain_time.is_zero() { end } else { end + MAX_DRAIN_EXTENSION };
    while Instant::now() < end && timeout_at(end, server.accept(&close)).await.is_ok() {
        end = end.max(Instant::now() + QUIET_PERIOD).min(latest);
    }

    // Two listeners stay open. To finish a request, an app may have to call another app, and on one machine there is no
    // other proxy for that. And the other proxies still ask which slots this one uses.
    server.listeners.retain(|listener| matches!(listener.role, ListenerRole::Internal | ListenerRole::Peer));
    close.cancel();
    proxy.connections.close();
    while !proxy.connections.is_empty() {
        let close = CancellationToken::new();
        tokio::select! {
            () = proxy.connections.wait() => {}
            () = server.accept(&close) => drop(tokio::spawn(sleep(QUIET_PERIOD).map(move |()| close.cancel()))),
        }
    }
    Ok(())
}

struct Server<'a> {
    proxy: &'a Arc<Proxy>,
    listeners: Vec<Listener>,
    workers: Workers,
}

impl Server<'_> {
    /// Accepts one connection, and serves it on a worker until `close` is cancelled.
    async fn accept(&self, close: &CancellationToken) {
        let ((stream, from), listener) = ebb_net::retry_accept(|| self.accept_from_any()).await;
        self.spawn_connection(stream, from.ip().to_canonical(), listener, close.child_token());
    }

    async fn accept_from_any(&self) -> io::Result<((TcpStream, SocketAddr), &Listener)> {
        let (descriptors, count) = (&self.proxy.descriptors, self.listeners.len());
        let mut freed = pin!(descriptors.freed.notified());
        poll_fn(|context| {
            // Clients for which there is no room wait in the kernel's backlog until another client leaves.
            while !descriptors.has_room(ListenerRole::Public) && freed.as_mut().poll(context).is_ready() {
                freed.set(descriptors.freed.notified());
            }
            // Starts at a random listener, so that a flood on one cannot starve the others.
            let rotated = self.listeners.iter().cycle().skip(fastrand::usize(..=count)).take(count);
            let open = rotated.filter(|listener| descriptors.has_room(listener.role));
            let mut polls = open.map(|listener| listener.socket.poll_accept(context).map_ok(|new| (new, listener)));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await
    }

    fn spawn_connection(&self, stream: TcpStream, source: IpAddr, listener: &Listener, close: CancellationToken) {
        let origin = Origin::new(source, !matches!(listener.security, Security::Plain));
        let (mut client, abort) = Client::new(self.proxy, listener.role, origin);
        let may_name_client = listener.role == ListenerRole::Public
            && self.proxy.network.borrow().proxy_protocol_senders.iter().any(|network| network.contains(&source));
        // The socket leaves this runtime, to be registered with the worker's.
        let (stream, security, permit) =
            (stream.into_std(), listener.security.clone(), self.proxy.descriptors.admit_client());
        self.proxy.descriptors.warn_if_short();
        let serve = async move {
            let mut stream = TcpStream::from_std(stream?)?;
            stream.set_nodelay(true)?;
            if may_name_client && let Some(address) = Box::pin(proxy_protocol::read_client(&mut stream)).await? {
                client.origin = Origin::new(address, client.origin.is_secure);
            }
            let client = Arc::new(client);
            if matches!(security, Security::Plain) {
                return connection::serve(BatchedStream::new(stream), permit, client, close).await;
            }
            let _memory = MemoryEstimate::new(TLS_BYTES);
            // Boxed, because every connection would otherwise carry the room for it.
            let stream = Box::pin(accept_tls(stream, security, &client.proxy)).await?;
            connection::serve(stream, permit, client, close).await
        };
        self.workers.spawn(self.proxy.connections.track_future(Abortable::new(serve, abort).map(|result| {
            if let Ok(Err(error)) = result {
                tracing::debug!("a client's connection failed: {error}");
            }
        })));
    }
}

async fn accept_tls(stream: TcpStream, security: Security, proxy: &Proxy) -> io::Result<Box<TlsStream<TcpStream>>> {
    let mut stream = match security {
        Security::Tls(tls) => timeout(TLS_HANDSHAKE_TIMEOUT, tls.accept(stream)).await??,
        _ => proxy.tls.accept(stream, Principal::Proxy).await?,
    };
    stream.get_mut().1.set_buffer_limit(Some(TLS_BUFFER_SIZE));
    Ok(stream.into())
}
