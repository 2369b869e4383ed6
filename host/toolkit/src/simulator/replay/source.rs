//! Answers what a policy reads about its revision, with what the controller would know at that time.

use std::{
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use ebb_responses::History;
use ebb_sandbox::revision::{Identity, Responses, Source, Usage};

use super::pods::Response;
use crate::simulator::units::SECOND;

/// A policy that reads nothing never causes a lock to be taken.
pub struct RevisionSource {
    name: String,
    now: AtomicU64,
    /// Set by the policy's first read.
    responses: OnceLock<Mutex<ResponseLog>>,
    has_read_usage: AtomicBool,
    usage: Mutex<Usage>,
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
    pub fn new(name: &str, usage: Usage) -> Self {
        Self {
            name: name.into(),
            now: AtomicU64::new(0),
            responses: OnceLock::new(),
            has_read_usage: AtomicBool::new(false),
            usage: Mutex::new(usage),
        }
    }

    /// Must come before each call of the policy.
    pub fn set_time(&self, now: u64) {
        self.now.store(now, Relaxed);
    }

    pub fn has_read_usage(&self) -> bool {
        self.has_read_usage.load(Relaxed)
    }

    pub fn set_usage(&self, usage: Usage) {
        *lock(&self.usage) = usage;
    }

    pub fn record_response(&self, now: u64, Response { arrival, start, has_failed }: Response) {
        let Some(mut log) = self.responses.get().map(lock) else { return };
        log.report_until(now / SECOND);
        let queue = Duration::from_micros(start.unwrap_or(now) - arrival);
        let app = start.map(|start| Duration::from_micros(now - start));
        log.unreported.record(queue, app, Some(if has_failed { 503 } else { 200 }));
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
        self.has_read_usage.store(true, Relaxed);
        lock(&self.usage).clone()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use ebb_sandbox::revision::Reads;

    use super::*;

    fn source(name: &str) -> RevisionSource {
        RevisionSource::new(name, Reads::default().usage())
    }

    #[test]
    fn only_whole_seconds_since_the_first_read_are_seen() {
        let source = source("shop");
        let ms = |ms: u64| ms * 1000;
        let end = |now, start: Option<u64>| {
            let response = Response { arrival: 0, start: start.map(ms), has_failed: start.is_none() };
            source.record_response(ms(now), response);
        };
        let read = |now, seconds| {
            source.set_time(ms(now));
            let Responses { seconds, statuses, queue, app, .. } = source.responses(seconds);
            (seconds, [statuses.success, statuses.server_error], [queue.mean_ms, app.mean_ms])
        };
        end(1100, Some(0));
        assert_eq!(read(1500, 60), (0, [0, 0], [0.0, 0.0]));
        end(1900, Some(0));
        end(2100, Some(100));
        assert_eq!(read(2999, 60), (0, [0, 0], [0.0, 0.0]));
        end(3100, None);
        assert_eq!(read(3100, 60), (1, [1, 0], [100.0, 2000.0]));
        assert_eq!(read(5000, 60), (3, [1, 1], [1600.0, 2000.0]));
        assert_eq!(read(5000, 2), (2, [0, 1], [3100.0, 0.0]));
    }

    #[test]
    fn the_service_is_the_name_without_its_generation() {
        for (name, service) in [("my-shop-00012", "my-shop"), ("steady-1", "steady-1")] {
            let identity = source(name).identity();
            assert_eq!((&identity.name[..], identity.service.as_deref()), (name, Some(service)));
        }
    }
}
