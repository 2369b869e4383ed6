//! Answers what a policy reads about its revision, with what the controller would know at that time.

use std::{
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_responses::History;
use ebb_sandbox::revision::{Identity, Responses, Source, Usage};

use crate::simulator::units::SECOND;

/// A policy that reads nothing never causes a lock to be taken.
pub struct RevisionSource {
    name: String,
    now: AtomicU64,
    /// Set by the policy's first read.
    responses: OnceLock<Mutex<ResponseLog>>,
}

struct ResponseLog {
    /// The first whole second that was measured.
    first_second: u64,
    /// The second that `unreported` is about.
    second: u64,
    unreported: ebb_responses::Responses,
    reported: History,
}

impl RevisionSource {
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), now: AtomicU64::new(0), responses: OnceLock::new() }
    }

    /// Must come before each call of the policy.
    pub fn set_time(&self, now: u64) {
        self.now.store(now, Relaxed);
    }

    /// `app` is `None` for a request that failed in the queue.
    pub fn record_response(&self, now: u64, queue: u64, app: Option<u64>) {
        let Some(mut log) = self.responses.get().map(lock) else { return };
        log.report_until(now / SECOND);
        let status = if app.is_some() { 200 } else { 503 };
        log.unreported.record(Duration::from_micros(queue), app.map(Duration::from_micros), Some(status));
    }
}

impl ResponseLog {
    fn new(now: u64) -> Self {
        let (first_second, second) = (now.div_ceil(SECOND), now / SECOND);
        Self { first_second, second, unreported: Default::default(), reported: History::default() }
    }

    /// The proxy reports each second when it is over.
    fn report_until(&mut self, second: u64) {
        if self.second < second {
            self.reported.add(std::mem::replace(&mut self.second, second), std::mem::take(&mut self.unreported));
        }
    }
}

impl Source for RevisionSource {
    /// A name such as `shop-00002` belongs to the Service `shop`, and any other to a Service of the same name.
    fn identity(&self) -> Identity {
        let is_generation = |suffix: &str| suffix.len() == 5 && suffix.bytes().all(|byte| byte.is_ascii_digit());
        let numbered = self.name.rsplit_once('-').filter(|(_, suffix)| is_generation(suffix));
        let service = numbered.map_or(&self.name[..], |(service, _)| service);
        let labels = ["serving.knative.dev/configuration", "serving.knative.dev/service"];
        Identity {
            name: self.name.clone(),
            namespace: "default".into(),
            service: Some(service.into()),
            labels: labels.map(|key| (key.into(), service.into())).into(),
        }
    }

    fn responses(&self, seconds: u32) -> Responses {
        let now = self.now.load(Relaxed);
        let mut log = lock(self.responses.get_or_init(|| Mutex::new(ResponseLog::new(now))));
        log.report_until(now / SECOND);
        let seconds = (now / SECOND).saturating_sub(log.first_second).min(seconds.into()) as u32;
        Responses::new(seconds, &log.reported.sum((now / SECOND).saturating_sub(1), seconds))
    }

    fn usage(&self) -> Usage {
        Usage { pods: Vec::new(), cpu_request_cores: None, memory_request_bytes: None }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
