//! Chooses the instance for a request: its client's own or a less busy one, and not one that is stalled or fails far more than the others.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{health::RequestOutcome, instance::TrackedInstance};
use crate::hashing::score;

/// An instance is stalled once it has answered nothing for this many times the usual latency, and at least this long.
const STALL_FACTOR: u32 = 5;
const MIN_STALL_TIMEOUT: Duration = Duration::from_millis(400);

/// The latency is an average over about this many responses.
const LATENCY_SAMPLES: u32 = 8;

/// Without a concurrency limit, an instance is full once it is at its target, and this many times as busy as the average.
const MAX_IMBALANCE: f32 = 1.25;

/// What the picker sees of a request.
///
/// The instance for a queued request is picked by whichever task frees a slot. That task cannot borrow the request's
/// head, so the queue keeps this with each entry.
#[derive(Clone, Copy, Default)]
pub struct RequestSummary {
    pub affinity: Option<u64>,
}

pub struct Picker {
    /// The requests that an instance should have at once. `None` with a concurrency limit, which alone decides.
    target: Option<u32>,
    /// The instances that take requests.
    pub instances: Vec<Arc<TrackedInstance>>,
    /// The average time until the head of a successful response.
    latency: Option<Duration>,
}

pub struct Pick {
    pub instance: Arc<TrackedInstance>,
    /// `None` if there is no other instance to compare its health with.
    pub sample: Option<HealthSample>,
}

/// A request whose outcome counts towards its instance's health.
pub struct HealthSample {
    began: Instant,
    is_trial: bool,
}

impl Picker {
    pub fn new(target: Option<u32>) -> Self {
        Self { target, instances: Vec::new(), latency: None }
    }

    /// Takes the first instance with room in the order of the request's affinity key, or else the less busy of two random
    /// ones. An ejected instance gets requests only if every reachable instance is ejected.
    pub fn pick(&self, request: RequestSummary, has_room: impl Fn(&TrackedInstance) -> bool) -> Option<Pick> {
        let is_free = |instance: &&Arc<TrackedInstance>| has_room(instance) && instance.is_reachable();
        let count = self.instances.len();
        if count < 2 {
            return self.instances.first().filter(is_free).map(|only| Pick { instance: only.clone(), sample: None });
        }
        let (now, stall_timeout) = (Instant::now(), self.stall_timeout());
        let is_healthy = |instance: &&Arc<TrackedInstance>| !instance.health.lock().is_ejected(now, stall_timeout);
        let active = |instance: &&Arc<TrackedInstance>| instance.active();

        let first = fastrand::usize(..count);
        let pair = [first, (first + fastrand::usize(1..count)) % count].map(|index| &self.instances[index]);
        let free = || self.instances.iter().filter(is_free);
        let has_healthy = || self.instances.iter().filter(is_healthy).any(|instance| instance.is_reachable());
        let own = request.affinity.and_then(|key| {
            let (total, target) =
                (self.instances.iter().map(|it| it.active()).sum::<u32>(), self.target.unwrap_or(u32::MAX));
            let full = target.max((MAX_IMBALANCE * (total + 1) as f32 / count as f32).ceil() as u32);
            free().filter(|it| it.active() < full).filter(is_healthy).max_by_key(|it| score(key, it.hash))
        });
        let instance = own
            .or_else(|| pair.into_iter().filter(is_free).filter(is_healthy).min_by_key(active))
            .or_else(|| free().filter(is_healthy).min_by_key(active))
            .or_else(|| free().min_by_key(active).filter(|_| !has_healthy()))?;
        let is_trial = instance.health.lock().begin(now, stall_timeout);
        Some(Pick { instance: instance.clone(), sample: Some(HealthSample { began: now, is_trial }) })
    }

    pub fn record(&mut self, instance: &Arc<TrackedInstance>, sample: HealthSample, outcome: RequestOutcome) {
        let now = Instant::now();
        instance.health.lock().end(now, outcome, sample.is_trial);
        if outcome == RequestOutcome::Success {
            let latency = now - sample.began;
            let average = |old: Duration| (old * (LATENCY_SAMPLES - 1) + latency) / LATENCY_SAMPLES;
            self.latency = Some(self.latency.map_or(latency, average));
        } else if outcome == RequestOutcome::Failure {
            self.find_outliers(instance);
        }
    }

    /// For a response whose head was recorded as a success.
    pub fn record_late_failure(&self, instance: &Arc<TrackedInstance>) {
        instance.health.lock().record_late_failure();
        self.find_outliers(instance);
    }

    /// The baseline is the lower quartile of the failure rates, so that most instances may be broken at once.
    fn find_outliers(&self, failed: &Arc<TrackedInstance>) {
        if !failed.health.lock().fails_often() {
            return;
        }
        let mut rates = Vec::from_iter(self.instances.iter().map(|instance| instance.health.lock().failure_rate));
        let Some(last) = rates.len().checked_sub(1) else { return };
        let baseline = *rates.select_nth_unstable_by(last / 4, f32::total_cmp).1;
        for instance in &self.instances {
            instance.health.lock().compare(baseline, Arc::ptr_eq(instance, failed));
        }
    }

    fn stall_timeout(&self) -> Duration {
        self.latency.map_or(Duration::MAX, |latency| MIN_STALL_TIMEOUT.max(latency * STALL_FACTOR))
    }
}
