//! Shares out the process's file descriptors, so that each connection that is accepted can also be served.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, SemaphorePermit},
    time::Instant,
};

use crate::listener::Side;

/// For the rest of the process: its runtimes, watches, listeners and files.
const RESERVED: u64 = 192;

const FEWEST_CONNECTIONS: u64 = 8;
const MOST_CONNECTIONS: u64 = 1 << 24;

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Descriptors {
    limit: u64,
    /// How many clients' connections there may be, and how many to apps.
    capacity: usize,
    clients: AtomicUsize,
    upstream: Arc<Semaphore>,
    public_streams: Semaphore,
    /// A client's connection has closed.
    pub freed: Notify,
    /// Asks idle connections to make room.
    pub shortage: Notify,
    warned: Mutex<Option<Instant>>,
}

impl Default for Descriptors {
    fn default() -> Self {
        Self::new(u64::MAX, 2)
    }
}

/// Counts a client's connection until dropped.
pub struct Accepted(Arc<Descriptors>);

impl Drop for Accepted {
    fn drop(&mut self) {
        self.0.clients.fetch_sub(1, Relaxed);
        self.0.freed.notify_one();
    }
}

impl Descriptors {
    /// `limit` is the process's limit on open files.
    pub fn new(limit: u64, per_request: u64) -> Self {
        let capacity =
            (limit.saturating_sub(RESERVED) / per_request).clamp(FEWEST_CONNECTIONS, MOST_CONNECTIONS) as usize;
        let (clients, freed, shortage, warned) = Default::default();
        let public_streams = Semaphore::new(capacity - capacity / 8);
        Self {
            limit,
            capacity,
            clients,
            public_streams,
            upstream: Semaphore::new(capacity).into(),
            freed,
            shortage,
            warned,
        }
    }

    /// The public leaves an eighth to the calls between apps, which its own requests may wait for.
    pub fn has_room(&self, side: Side) -> bool {
        let kept = if matches!(side, Side::Public | Side::Gateway) { self.capacity / 8 } else { 0 };
        self.clients.load(Relaxed) < self.capacity - kept
    }

    /// The same for HTTP/2, where one connection brings many requests. To be held while a request waits for an app.
    pub async fn admit_stream(&self, side: Side) -> Option<SemaphorePermit<'_>> {
        match side {
            Side::Public | Side::Gateway => self.public_streams.acquire().await.ok(),
            _ => None,
        }
    }

    pub fn accept(self: &Arc<Self>) -> Accepted {
        self.clients.fetch_add(1, Relaxed);
        Accepted(self.clone())
    }

    /// Waits for the right to open a connection to an app.
    pub async fn reserve(&self) -> io::Result<OwnedSemaphorePermit> {
        self.upstream.clone().acquire_owned().await.map_err(io::Error::other)
    }

    /// Whether an idle connection to an app would keep a request from getting one.
    pub fn are_all_reserved(&self) -> bool {
        self.upstream.available_permits() == 0
    }

    /// Closes idle clients' connections if others may be waiting for them.
    pub fn relieve(&self) {
        if !self.has_room(Side::Public) {
            self.shortage.notify_waiters();
        }
        self.warn_if_short();
    }

    pub fn warn_if_short(&self) {
        let (is_short, mut warned) = (!self.has_room(Side::Public) || self.are_all_reserved(), self.warned.lock());
        if is_short && warned.is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
            *warned = Some(Instant::now());
            tracing::warn!(
                "clients have to wait, because the limit of {} open files allows only {} connections at once; raise the \
                 hard limit (`ulimit -Hn`, or `LimitNOFILE` of the systemd unit that runs ebb or the container runtime)",
                self.limit,
                self.capacity
            );
        }
    }
}
