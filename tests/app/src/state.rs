//! The app's readiness and its counters.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

#[derive(Default)]
pub struct State {
    ready: AtomicBool,
    health: HealthReporter,
    probes: AtomicUsize,
    hang_ups: AtomicUsize,
    in_flight: AtomicUsize,
    peak: AtomicUsize,
}

impl State {
    pub fn is_ready(&self) -> bool {
        self.ready.load(SeqCst)
    }

    pub async fn set_ready(&self, ready: bool) {
        self.ready.store(ready, SeqCst);
        let status = if ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.health.set_service_status("", status).await;
    }

    pub fn health_server(&self) -> HealthServer<HealthService> {
        HealthServer::new(HealthService::from_health_reporter(self.health.clone()))
    }

    pub fn count_probe(&self) {
        self.probes.fetch_add(1, SeqCst);
    }

    pub fn probes(&self) -> usize {
        self.probes.load(SeqCst)
    }

    pub fn count_hang_up(&self) {
        self.hang_ups.fetch_add(1, SeqCst);
    }

    pub fn hang_ups(&self) -> usize {
        self.hang_ups.load(SeqCst)
    }

    /// Counts a request as running until the guard drops.
    pub fn begin_request(&self) -> InFlight<'_> {
        self.peak.fetch_max(self.in_flight.fetch_add(1, SeqCst) + 1, SeqCst);
        InFlight(self)
    }

    /// The most requests that have run at once.
    pub fn peak(&self) -> usize {
        self.peak.load(SeqCst)
    }
}

pub struct InFlight<'a>(&'a State);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.in_flight.fetch_sub(1, SeqCst);
    }
}
