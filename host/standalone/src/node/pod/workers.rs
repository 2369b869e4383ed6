//! Saves the workers of a server like Gunicorn from their parent, which kills a worker that has long been silent.
//!
//! After a pause, a worker goes on waiting for a connection, and reports to its parent only when one comes. So each finds
//! one as it wakes, which is then closed with no request, as by a TCP probe.

use std::{net::Ipv4Addr, time::Duration};

use tokio::{net::TcpStream, time::timeout};

const MAX_WORKERS: usize = 64;
/// The system accepts for a paused app, so only a full backlog makes a connection take time.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(10);

/// The connections must stay open until the app has been unpaused, or the first worker would take them all.
pub async fn connect_for_each(workers: usize, port: u16) -> Vec<TcpStream> {
    let mut connections = Vec::new();
    while connections.len() < workers.min(MAX_WORKERS)
        && let Ok(Ok(connection)) = timeout(CONNECT_TIMEOUT, TcpStream::connect((Ipv4Addr::LOCALHOST, port))).await
    {
        connections.push(connection);
    }
    connections
}
