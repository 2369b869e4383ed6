//! Listening for TCP connections, and accepting them.

use std::{io, net::SocketAddr, time::Duration};

use tokio::net::{TcpListener, TcpSocket, TcpStream};

/// The kernel caps this at `net.core.somaxconn`. The standard library and tokio ask for only 128.
const BACKLOG: u32 = 65_535;

/// An accept fails when the process has no file descriptor left, and the kernel does not tell when one is free.
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// The next connection, with Nagle's algorithm off. Cancel-safe.
pub async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    let (stream, peer) = retry_accept(|| listener.accept()).await;
    // This fails only if the peer has already gone, which the first read reports.
    let _ = stream.set_nodelay(true);
    (stream, peer)
}

/// Calls `accept` until it succeeds. For Unix sockets, and for accepting from several listeners.
pub async fn retry_accept<T, F: Future<Output = io::Result<T>>>(mut accept: impl FnMut() -> F) -> T {
    loop {
        match accept().await {
            Ok(accepted) => return accepted,
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}
