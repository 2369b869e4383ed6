//! What every server and client on the request path shares, so that none is narrower than the others.

pub mod http;

use std::{io, net::SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

/// The kernel caps this at `net.core.somaxconn`. The standard library and tokio ask for only 128.
const BACKLOG: u32 = 65_535;

pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}
