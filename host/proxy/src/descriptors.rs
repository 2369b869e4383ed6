//! Divides up the process's file descriptors, so that each connection that is accepted can also be served.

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

use crate::{listener_role::ListenerRole, memory::MemoryEstimate};

/// About how much memory a parked connection takes.
const CONNECTION_BYTES: usize = 2 << 10;

/// For the rest of the process: its runtimes, watches, listeners and files.
const OTHER_DESCRIPTORS: u64 = 192;

const MIN_CAPACITY: u64 = 8;
const MAX_CAPACITY: u64 = 1 << 24;

const WARNING_INTERVAL: Duration = Duration::from_secs(60);

pub struct Descriptors {
    limit: u64,
    /// How many clients' connections there may be, and how many to apps.
    capacity: usize,
    clients: AtomicUsize,
    upstream: Arc<Semaphore>,
    public_streams: Semaphore,
    /// Notified when a client's connection closes.
    pub freed: Notify,
    /// Notified to make idle connections close.
    pub shortage: Notify,
    last_warning: Mutex<Option<Instant>>,
}

impl Default for Descriptors {
    fn default() -> Self {
        Self::new(u64::MAX, 2)
    }
}

/// Counts a client's connection and its memory, until dropped.
pub struct ClientPermit {
    descriptors: Arc<Descriptors>,
    _memory: MemoryEstimate,
}

impl Drop for ClientPermit {
    fn drop(&mut self) {
        self.descriptors.clients.fetch_sub(1, Relaxed);
        self.descriptors.freed.notify_one();
    }
}

impl Descriptors {
    /// `limit` is the process's limit on open files.
    pub fn new(limit: u64, per_request: u64) -> Self {
        let capacity =
            (limit.saturating_sub(OTHER_DESCRIPTORS) / per_request).clamp(MIN_CAPACITY, MAX_CAPACITY) as usize;
        let (clients, freed, shortage, last_warning) = Default::default();
        let public_streams = Semaphore::new(capacity - capacity / 8);
        Self {
            limit,
            capacity,
            clients,
            public_streams,
            upstream: Semaphore::new(capacity).into(),
            freed,
            shortage,
            last_warning,
        }
    }

    /// Whether another client may connect. Public clients leave an eighth of the capacity for calls between apps,
    /// because a public request may be waiting for such a call.
    pub fn has_room(&self, role: ListenerRole) -> bool {
        let kept = if matches!(role, ListenerRole::Public | ListenerRole::Gateway) { self.capacity / 8 } else { 0 };
        self.clients.load(Relaxed) < self.capacity - kept
    }

    /// Applies the limit of [`Self::has_room`] to HTTP/2, where one connection carries many requests. The permit is
    /// held while a request waits for an app.
    pub async fn admit_stream(&self, role: ListenerRole) -> Option<SemaphorePermit<'_>> {
        match role {
            ListenerRole::Public | ListenerRole::Gateway => self.public_streams.acquire().await.ok(),
            _ => None,
        }
    }

    pub fn admit_client(self: &Arc<Self>) -> ClientPermit {
        self.clients.fetch_add(1, Relaxed);
        ClientPermit { descriptors: self.clone(), _memory: MemoryEstimate::new(CONNECTION_BYTES) }
    }

    /// Waits for a permit to open a connection to an app.
    pub async fn reserve(&self) -> io::Result<OwnedSemaphorePermit> {
        self.upstream.clone().acquire_owned().await.map_err(io::Error::other)
    }

    /// Whether an idle connection to an app would keep a request from getting one.
    pub fn are_all_reserved(&self) -> bool {
        self.upstream.available_permits() == 0
    }

    /// Closes idle clients' connections if others may be waiting for them.
    pub fn close_idle_clients_if_short(&self) {
        if !self.has_room(ListenerRole::Public) {
            self.shortage.notify_waiters();
        }
        self.warn_if_short();
    }

    pub fn warn_if_short(&self) {
        let (is_short, mut last_warning) =
            (!self.has_room(ListenerRole::Public) || self.are_all_reserved(), self.last_warning.lock());
        if is_short && last_warning.is_none_or(|time| time.elapsed() > WARNING_INTERVAL) {
            *last_warning = Some(Instant::now());
            tracing::warn!(
                "clients have to wait, because the limit of {} open files allows only {} connections at once; raise the \
                 hard limit (`ulimit -Hn`, or `LimitNOFILE` of the systemd unit that runs ebb or the container runtime)",
                self.limit,
                self.capacity
            );
        }
    }
}
