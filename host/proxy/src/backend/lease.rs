//! A pod, and a request's hold on it.

use std::{
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::{
    Backend, Notice,
    health::{Health, Outcome},
    picker::Sample,
};
use crate::endpoint::Endpoint;

/// Its counters change only under the backend's lock.
pub struct Pod {
    pub(super) uid: String,
    endpoint: Arc<Endpoint>,
    pub(super) active: AtomicU32,
    /// Of the active requests.
    tunnels: AtomicU32,
    pub(super) is_serving: AtomicBool,
    pub(super) health: Mutex<Health>,
}

impl Pod {
    pub(super) fn new(uid: String, endpoint: Arc<Endpoint>) -> Arc<Self> {
        let (active, tunnels, health) = Default::default();
        Arc::new(Self { uid, endpoint, active, tunnels, is_serving: true.into(), health })
    }

    /// A tunnel does not count: only the app can end one cleanly, once it has had its SIGTERM.
    pub(super) fn holds_drain(&self) -> bool {
        self.active.load(Relaxed) > self.tunnels.load(Relaxed)
    }
}

impl Deref for Pod {
    type Target = Arc<Endpoint>;

    fn deref(&self) -> &Arc<Endpoint> {
        &self.endpoint
    }
}

/// One slot in a pod, until dropped.
pub struct Lease {
    pub pod: Arc<Pod>,
    backend: Arc<Backend>,
    is_tunnel: bool,
    /// Until its outcome is recorded.
    sample: Option<Sample>,
    /// Whether a success has been recorded.
    began_well: bool,
}

impl Lease {
    pub(super) fn new(pod: Arc<Pod>, backend: Arc<Backend>, sample: Option<Sample>) -> Self {
        pod.active.fetch_add(1, Relaxed);
        Self { pod, backend, is_tunnel: false, sample, began_well: false }
    }

    /// Says how the pod answered. A lease that is dropped before this had no answer.
    pub fn record(&mut self, outcome: Outcome) {
        if let Some(sample) = self.sample.take() {
            self.backend.state.lock().picker.record(&self.pod, sample, outcome);
            self.began_well = outcome == Outcome::Success;
        }
    }

    /// The app has failed after the head of its response.
    pub fn record_late_failure(&self) {
        if self.began_well {
            self.backend.state.lock().picker.record_late_failure(&self.pod);
        }
    }

    pub fn become_tunnel(&mut self) {
        let _state = self.backend.state.lock();
        self.is_tunnel = true;
        self.pod.tunnels.fetch_add(1, Relaxed);
        self.release_drain();
    }

    fn release_drain(&self) {
        if !self.pod.is_serving.load(Relaxed) {
            self.pod.disconnect();
            if !self.pod.holds_drain() {
                (self.backend.notify)(Notice::PodIdle);
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.record(Outcome::Unanswered);
        let mut state = self.backend.state.lock();
        state.in_flight -= 1;
        self.pod.active.fetch_sub(1, Relaxed);
        if self.is_tunnel {
            self.pod.tunnels.fetch_sub(1, Relaxed);
        }
        self.release_drain();
        self.backend.dispatch(state);
    }
}
