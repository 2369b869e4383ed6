//! Keeps a pod's ports on this machine the same while its containers stop and start, because the proxy goes on using
//! them. Docker would choose new ones at each start.

use std::{
    collections::HashMap,
    convert::Infallible,
    future::pending,
    io,
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use ebb_net::Backoff;
use futures::future::join_all;
use tokio::net::TcpSocket;

/// A port cannot be reserved until the engine has let go of it, and the system has forgotten its last connection.
const RESERVE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));

/// A free port on loopback for each of the pod's.
pub fn choose(ports: &[u16]) -> io::Result<HashMap<u16, u16>> {
    // All stay open until the last is chosen, so that no two are the same.
    let listeners =
        ports.iter().map(|_| TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).collect::<io::Result<Vec<_>>>()?;
    ports.iter().zip(&listeners).map(|(port, listener)| Ok((*port, listener.local_addr()?.port()))).collect()
}

/// Keeps other programs from taking the ports until it is dropped. Connections to them are refused.
pub async fn reserve(ports: impl IntoIterator<Item = u16>) -> Infallible {
    let bind = |port| TcpSocket::new_v4().and_then(|it| it.bind((Ipv4Addr::LOCALHOST, port).into()).map(|()| it));
    let sockets = ports.into_iter().map(|port| async move {
        let mut backoff = RESERVE_BACKOFF;
        loop {
            match bind(port) {
                Ok(socket) => return socket,
                Err(_) => backoff.wait().await,
            }
        }
    });
    let _sockets = join_all(sockets).await;
    pending().await
}

#[cfg(test)]
mod tests {
    use std::{io::ErrorKind, net::TcpStream};

    use futures::{FutureExt, poll};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_port_is_reserved_from_when_the_engine_lets_go_of_it_until_the_wake() {
        let engine = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = engine.local_addr().unwrap();
        let mut reservation = reserve([address.port()]).boxed();
        assert!(poll!(&mut reservation).is_pending());
        drop(engine);
        tokio::time::timeout(Duration::from_secs(5), &mut reservation).await.unwrap_err();
        assert_eq!(TcpListener::bind(address).unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(TcpStream::connect(address).unwrap_err().kind(), ErrorKind::ConnectionRefused);
        drop(reservation);
        TcpListener::bind(address).unwrap();
    }
}
