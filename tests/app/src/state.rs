//! The app's readiness and its counters.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, UNIX_EPOCH},
};

use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};

#[derive(Default)]
pub struct State {
    ready: AtomicBool,
    is_hung: AtomicBool,
    first_report: OnceLock<Duration>,
    resumes: AtomicUsize,
    health: HealthReporter,
    probes: AtomicUsize,
    hang_ups: AtomicUsize,
    flaky_requests: AtomicUsize,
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

    pub fn is_hung(&self) -> bool {
        self.is_hung.load(SeqCst)
    }

    pub fn hang(&self) {
        self.is_hung.store(true, SeqCst);
    }

    /// Tells this process from an earlier one. It is kept only in memory.
    pub fn run(&self) -> String {
        self.first_report.get_or_init(|| UNIX_EPOCH.elapsed().unwrap_or_default()).as_nanos().to_string()
    }

    /// Counts a request.
    pub fn is_due_to_fail(&self, every: usize) -> bool {
        self.flaky_requests.fetch_add(1, SeqCst).is_multiple_of(every)
    }

    pub fn count_resume(&self) {
        self.resumes.fetch_add(1, SeqCst);
    }

    /// How often SIGCONT has come.
    pub fn resumes(&self) -> usize {
        self.resumes.load(SeqCst)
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
