//! Opens connections to one address, and backs off while that fails.

use std::{io, net::SocketAddr, time::Duration};

use ebb_api::ingress::Upstream;
use ebb_link::{MutualTls, Principal, runner::Hello};
use ebb_net::Backoff;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use super::socket::{Socket, Transport};
use crate::{descriptors::Descriptors, write_batch::BatchedStream};

/// Leaves time for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Detects a dead node, which closes no connection. HTTP/2 pings would not do: a gRPC server disconnects a client that
/// pings it often.
const TCP_KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

/// A burst needs a connection for each HTTP/1 request. With thousands of TLS handshakes at once, both ends would be so
/// slow to answer that they took each other for gone.
const MAX_HANDSHAKES: usize = 8;

const PAUSE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

pub enum Address {
    Instance(SocketAddr),
    /// The helper of an instance, and the uid of its Revision.
    Helper(SocketAddr, MutualTls, String),
    /// A shared runner, its namespace, and which instance the requests are for.
    Runner(SocketAddr, MutualTls, String, Hello),
    /// Another proxy.
    Peer(SocketAddr, MutualTls),
    Service(Upstream),
}

pub struct Dialer {
    pub address: Address,
    /// Until a connection succeeds: the number of pauses so far, and the end of the last.
    pause: Mutex<Option<(u32, Instant)>>,
    handshakes: Semaphore,
}

impl Dialer {
    pub fn new(address: Address) -> Self {
        Self { address, pause: Mutex::default(), handshakes: Semaphore::new(MAX_HANDSHAKES) }
    }

    pub async fn connect(&self, descriptors: &Descriptors) -> io::Result<Socket> {
        let permit = descriptors.reserve().await?;
        let _turn = match self.address {
            Address::Helper(..) | Address::Runner(..) | Address::Peer(..) => Some(self.wait_for_handshake().await?),
            Address::Instance(_) | Address::Service(_) => None,
        };
        let connect = async {
            match &self.address {
                Address::Instance(address) => connect_to_app(address).await,
                Address::Helper(address, tls, revision) => {
                    Ok(tls.connect(address, Principal::Revision(revision)).await?.into())
                }
                Address::Runner(address, tls, namespace, hello) => {
                    Ok(tls.connect_runner(*address, namespace, hello).await?.into())
                }
                Address::Peer(address, tls) => Ok(tls.connect(address, Principal::Proxy).await?.into()),
                Address::Service(upstream) => connect_to_service(upstream).await,
            }
        };
        let stream = timeout(CONNECT_TIMEOUT, connect).await??;
        SockRef::from(stream.tcp()).set_tcp_keepalive(&TCP_KEEPALIVE)?;
        *self.pause.lock() = None;
        Ok(Socket::new(stream, permit))
    }

    /// Fails if the address has been found unreachable meanwhile, so that not every waiter takes its turn to time out.
    async fn wait_for_handshake(&self) -> io::Result<SemaphorePermit<'_>> {
        if let Ok(turn) = self.handshakes.try_acquire() {
            return Ok(turn);
        }
        let turn = self.handshakes.acquire().await.map_err(io::Error::other)?;
        self.paused_until().map_or(Ok(turn), |_| Err(io::ErrorKind::NotConnected.into()))
    }

    pub fn paused_until(&self) -> Option<Instant> {
        self.pause.lock().map(|(_, end)| end).filter(|end| *end > Instant::now())
    }

    pub fn pause(&self) {
        let (now, mut pause) = (Instant::now(), self.pause.lock());
        // Requests that fail together count as one failure.
        if pause.is_none_or(|(_, end)| end <= now) {
            let earlier = pause.map_or(0, |(count, _)| count);
            *pause = Some((earlier.saturating_add(1), now + PAUSE_BACKOFF.delay(earlier)));
        }
    }
}

async fn connect_to_app(address: impl ToSocketAddrs) -> io::Result<Transport> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(Transport::Plain(BatchedStream::new(stream)))
}

/// A name is looked up for each connection. The pods of a headless Service are tried in random order.
async fn connect_to_service(Upstream { host, port, pods, .. }: &Upstream) -> io::Result<Transport> {
    let Some(mut pods) = pods.clone() else { return connect_to_app((host.as_str(), *port)).await };
    if pods.is_empty() {
        return Err(io::Error::other("the Service has no ready endpoint"));
    }
    fastrand::shuffle(&mut pods);
    connect_to_app(&pods[..]).await
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn burst_has_few_handshakes_at_once_and_fails_together() {
        let (silent, tls) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), MutualTls::default());
        let now = std::time::SystemTime::now();
        let authority = ebb_link::Authority::generate(now).unwrap();
        tls.set(&authority.issue(Principal::Proxy, now, ebb_link::ROOT_LIFE).unwrap()).unwrap();
        let (dialer, descriptors) =
            (Dialer::new(Address::Peer(silent.local_addr().unwrap(), tls)), Descriptors::default());
        let connect = || async { dialer.connect(&descriptors).await.inspect_err(|_| dialer.pause()).is_ok() };
        let connected = futures::future::join_all((0..4 * MAX_HANDSHAKES).map(|_| connect())).await;
        assert!(!connected.contains(&true));
        let silent = silent.into_std().unwrap();
        assert_eq!(std::iter::from_fn(|| silent.accept().ok()).count(), MAX_HANDSHAKES);
    }

    #[tokio::test]
    async fn headless_service_is_reached_at_its_endpoints_and_never_by_a_name() {
        let listen = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (named, pod, gone) = (listen().await, listen().await, listen().await.local_addr().unwrap());
        let (port, pod) = (named.local_addr().unwrap().port(), pod.local_addr().unwrap());
        let upstream = |pods| Upstream { host: "localhost".into(), port, h2c: false, pods: Some(pods) };
        assert_eq!(connect_to_service(&upstream(vec![gone, pod])).await.unwrap().tcp().peer_addr().unwrap(), pod);
        assert!(connect_to_service(&upstream(Vec::new())).await.is_err());
    }
}
