//! Opens connections to one address, and backs off while that fails.

use std::{io, net::SocketAddr, time::Duration};

use ebb_net::Backoff;
use parking_lot::Mutex;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    net::{TcpStream, ToSocketAddrs},
    time::{Instant, timeout},
};

use super::socket::Socket;
use crate::descriptors::Descriptors;

/// Leaves time for one lost SYN.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(2500);

/// Detects a dead node, which closes no connection. HTTP/2 pings would not do: a gRPC server disconnects a client that
/// pings it often.
const TCP_KEEPALIVE: TcpKeepalive =
    TcpKeepalive::new().with_time(Duration::from_secs(10)).with_interval(Duration::from_secs(2));

const PAUSE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(5));

pub enum Address {
    Instance(SocketAddr),
    /// Another proxy.
    Peer(SocketAddr),
    /// A plain Service's host and port. The host is looked up for each connection.
    Service(String, u16),
}

pub struct Dialer {
    pub address: Address,
    /// Until a connection succeeds: the number of pauses so far, and the end of the last.
    pause: Mutex<Option<(u32, Instant)>>,
}

impl Dialer {
    pub fn new(address: Address) -> Self {
        Self { address, pause: Mutex::default() }
    }

    pub async fn connect(&self, descriptors: &Descriptors) -> io::Result<Socket> {
        let permit = descriptors.reserve().await?;
        let connect = async {
            match &self.address {
                Address::Instance(address) => connect_to_app(address).await,
                Address::Peer(address) => ebb_link::connect_stream(address).await,
                Address::Service(host, port) => connect_to_app((host.as_str(), *port)).await,
            }
        };
        let stream = timeout(CONNECT_TIMEOUT, connect).await??;
        SockRef::from(&stream).set_tcp_keepalive(&TCP_KEEPALIVE)?;
        *self.pause.lock() = None;
        Ok(Socket::new(stream, permit))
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

async fn connect_to_app(address: impl ToSocketAddrs) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}
