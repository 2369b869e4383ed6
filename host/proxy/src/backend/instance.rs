//! One instance of a revision, with the requests that this proxy has on it.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::health::Health;
use crate::{endpoint::Endpoint, hashing::hash};

/// One of the instances that a revision's policy wants, in a shared runner.
pub struct RunnerInstance {
    /// The uid of the runner's pod.
    pub pod: String,
    pub address: SocketAddr,
    pub index: u32,
}

impl RunnerInstance {
    pub(super) fn id(&self) -> String {
        format!("{}/{}", self.pod, self.index)
    }

    pub(super) fn pod_of(id: &str) -> Option<&str> {
        id.split_once('/').map(|(pod, _)| pod)
    }
}

/// Its counters change only under the backend's lock.
pub struct TrackedInstance {
    pub id: String,
    /// Of the id.
    pub(super) hash: u64,
    pub endpoint: Endpoint,
    pub(super) active: AtomicU32,
    /// How many of the active requests are tunnels.
    pub(super) tunnels: AtomicU32,
    /// Health checks, which are not among the active requests.
    pub(super) checks: AtomicU32,
    pub(super) is_serving: AtomicBool,
    pub(super) health: Mutex<Health>,
}

impl TrackedInstance {
    pub(super) fn new(id: String, endpoint: Endpoint) -> Arc<Self> {
        let (active, tunnels, checks, health) = Default::default();
        Arc::new(Self {
            hash: hash(&[id.as_bytes()]),
            id,
            endpoint,
            active,
            tunnels,
            checks,
            is_serving: true.into(),
            health,
        })
    }

    pub(super) fn active(&self) -> u32 {
        self.active.load(Relaxed)
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.active() > 0 || self.checks.load(Relaxed) > 0
    }

    /// Whether a drain must wait. A tunnel does not count: only the app can end one cleanly, after its SIGTERM.
    pub(super) fn is_busy(&self) -> bool {
        self.active() > self.tunnels.load(Relaxed) || self.checks.load(Relaxed) > 0
    }

    pub(super) fn is_reachable(&self) -> bool {
        self.endpoint.paused_until().is_none()
    }
}
