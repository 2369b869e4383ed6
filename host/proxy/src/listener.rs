//! Accepts connections, and stops doing so without losing a request.

use std::{future::poll_fn, io, net::IpAddr, pin::pin, sync::Arc, task::Poll, time::Duration};

use futures::{FutureExt, future::Abortable};
use tokio::{
    net::{TcpListener, TcpStream},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use crate::{
    Proxy,
    connection::{Client, Socket, TLS_BUFFER, converse},
    origin::Origin,
    workers::Workers,
};

/// A stopping proxy accepts connections until none has come for this long: its endpoints have been withdrawn.
const QUIET: Duration = Duration::from_secs(3);
pub const MAX_WITHDRAWAL: Duration = Duration::from_secs(30);

const HANDSHAKE: Duration = Duration::from_secs(10);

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

/// Once the proxy is leaving, it accepts for at most `withdrawal`, and then waits for the requests that it has.
pub async fn serve(proxy: &Arc<Proxy>, doors: Vec<Door>, withdrawal: Duration) -> io::Result<()> {
    let (mut house, close) = (House { proxy, doors, workers: Workers::start()? }, CancellationToken::new());
    while proxy.leaving.run_until_cancelled(house.accept(&close)).await.is_some() {}
    let left = Instant::now();
    while left.elapsed() < withdrawal && timeout(QUIET, house.accept(&close)).await.is_ok() {}

    // To finish a request, an app may have to call another, and on one machine there is no other proxy to ask. The other
    // proxies ask which slots are still in use.
    house.doors.retain(|door| matches!(door.side, Side::Internal | Side::Peer));
    close.cancel();
    proxy.work.close();
    while !proxy.work.is_empty() {
        let late = CancellationToken::new();
        tokio::select! {
            () = proxy.work.wait() => {}
            () = house.accept(&late) => drop(tokio::spawn(sleep(QUIET).map(move |()| late.cancel()))),
        }
    }
    Ok(())
}

struct House<'a> {
    proxy: &'a Arc<Proxy>,
    doors: Vec<Door>,
    workers: Workers,
}

impl House<'_> {
    async fn accept(&self, close: &CancellationToken) {
        let descriptors = &self.proxy.descriptors;
        let mut freed = pin!(descriptors.freed.notified());
        let (accepted, door) = poll_fn(|context| {
            // Clients for which there is no room wait in the backlog until another leaves.
            while !descriptors.has_room(Side::Public) && freed.as_mut().poll(context).is_ready() {
                freed.set(descriptors.freed.notified());
            }
            // A flood on one listener must not starve the others.
            let in_turn = self.doors.iter().cycle().skip(fastrand::usize(..=self.doors.len())).take(self.doors.len());
            let open = in_turn.filter(|door| descriptors.has_room(door.side));
            let mut polls = open.map(|door| door.listener.poll_accept(context).map(|accepted| (accepted, door)));
            polls.find(Poll::is_ready).unwrap_or(Poll::Pending)
        })
        .await;
        match accepted {
            Ok((stream, from)) => self.admit(stream, from.ip().to_canonical(), door, close.child_token()),
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    fn admit(&self, stream: TcpStream, from: IpAddr, door: &Door, close: CancellationToken) {
        if door.side == Side::Peer && !self.proxy.peers.read().contains(&from) {
            return;
        }
        let (client, abort) = Client::new(self.proxy, door.side, Origin::new(from, door.tls.is_some()));
        let (stream, tls, descriptor) = (stream.into_std(), door.tls.clone(), self.proxy.descriptors.accept());
        self.proxy.descriptors.warn_if_short();
        let work = async move {
            let socket = Socket::new(stream?, client.clone(), descriptor)?;
            let Some(tls) = tls else { return converse(socket, client, close).await };
            // Boxed, because every connection would otherwise carry the room for it.
            Box::pin(async {
                let mut stream = timeout(HANDSHAKE, tls.accept(socket)).await??;
                stream.get_mut().1.set_buffer_limit(Some(TLS_BUFFER));
                converse(stream, client, close).await
            })
            .await
        };
        self.workers.spawn(self.proxy.work.track_future(Abortable::new(work, abort).map(|outcome| {
            if let Ok(Err(error)) = outcome {
                tracing::debug!("a client's connection failed: {error}");
            }
        })));
    }
}
