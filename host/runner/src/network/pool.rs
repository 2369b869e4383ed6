//! Idle HTTP connections.
//!
//! hyper-util's pool does not fit: it has no limit for all hosts together, and goes on connecting for a request that
//! has ended.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Duration,
};

use hyper::client::conn::http1::SendRequest;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;
use wasmtime_wasi_http::WasiBody;

/// Shorter than the minute after which many load balancers forget a connection without closing it.
pub const MAX_IDLE: Duration = Duration::from_secs(30);

const MAX_IDLE_CONNECTIONS: usize = 128;

#[derive(Clone, PartialEq)]
pub struct Origin {
    pub is_secure: bool,
    pub host: String,
    pub port: u16,
}

/// Dropping it closes the connection.
pub struct Connection {
    pub origin: Origin,
    pub sender: SendRequest<WasiBody>,
    pub _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub struct Pool(Mutex<State>);

#[derive(Default)]
struct State {
    /// Each with the time since when it is idle, oldest first.
    idle: VecDeque<(Instant, Connection)>,
    /// Whether a task runs [`close_expired`].
    has_timer: bool,
}

impl Pool {
    /// The connection that was used last, if it has been idle for less than `max_idle`.
    pub fn take(&self, origin: &Origin, max_idle: Duration) -> Option<Connection> {
        let mut state = self.0.lock();
        let index = state.idle.iter().rposition(|(since, connection)| {
            connection.origin == *origin && connection.sender.is_ready() && since.elapsed() < max_idle
        })?;
        state.idle.remove(index).map(|(_, connection)| connection)
    }

    pub fn put(self: &Arc<Self>, connection: Connection) {
        let mut state = self.0.lock();
        if state.idle.len() == MAX_IDLE_CONNECTIONS {
            state.idle.pop_front();
        }
        state.idle.push_back((Instant::now(), connection));
        if !std::mem::replace(&mut state.has_timer, true) {
            tokio::spawn(close_expired(Arc::downgrade(self)));
        }
    }

    pub fn clear(&self) {
        self.0.lock().idle.clear();
    }

    /// Returns when the next connection expires.
    fn remove_expired(&self) -> Option<Instant> {
        let mut state = self.0.lock();
        state.idle.retain(|(since, _)| since.elapsed() < MAX_IDLE);
        if state.idle.is_empty() {
            *state = State::default();
        }
        state.idle.front().map(|(since, _)| *since + MAX_IDLE)
    }
}

async fn close_expired(pool: Weak<Pool>) {
    while let Some(next) = pool.upgrade().and_then(|pool| pool.remove_expired()) {
        sleep_until(next).await;
    }
}

#[cfg(test)]
mod tests {
    use hyper_util::rt::TokioIo;
    use tokio::io::{AsyncReadExt, DuplexStream, duplex};

    use super::*;

    fn origin(port: usize) -> Origin {
        Origin { is_secure: false, host: "a".into(), port: port.try_into().unwrap() }
    }

    /// Returns the server's end.
    async fn put(pool: &Arc<Pool>, origin: Origin) -> DuplexStream {
        let (client, server) = duplex(64);
        let (mut sender, connection) = ebb_net::http::http1_client().handshake(TokioIo::new(client)).await.unwrap();
        let task = AbortOnDropHandle::new(tokio::spawn(async { connection.await.unwrap_or_default() }));
        sender.ready().await.unwrap();
        pool.put(Connection { origin, sender, _task: task });
        server
    }

    #[tokio::test(start_paused = true)]
    async fn a_connection_serves_only_its_origin_and_closes_when_idle() {
        let (pool, start) = (Arc::default(), Instant::now());
        for round in 1..=2 {
            let mut server = put(&pool, origin(1)).await;
            assert!(pool.take(&origin(2), MAX_IDLE).is_none());
            assert!(pool.take(&Origin { is_secure: true, ..origin(1) }, MAX_IDLE).is_none());
            assert!(pool.take(&origin(1), Duration::ZERO).is_none());
            assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
            assert_eq!(start.elapsed(), MAX_IDLE * round);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn the_oldest_connection_makes_room() {
        let (pool, mut servers) = (Arc::default(), Vec::new());
        for port in 0..=MAX_IDLE_CONNECTIONS {
            servers.push(put(&pool, origin(port)).await);
        }
        assert!(pool.take(&origin(0), MAX_IDLE).is_none());
        assert!(pool.take(&origin(1), MAX_IDLE).is_some());
    }
}
