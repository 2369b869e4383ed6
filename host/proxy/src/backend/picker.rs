//! Chooses the pod for a request: a less busy one, and not one that is stalled or fails far more than its siblings.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::Instant;

use super::{health::Outcome, lease::Pod};

/// A pod is stalled once it has answered nothing for this many times the usual latency, and at least this long.
const STALL_FACTOR: u32 = 5;
const SHORTEST_STALL: Duration = Duration::from_millis(400);

/// The latency is an average over about this many responses.
const LATENCY_SAMPLES: u32 = 8;

#[derive(Default)]
pub struct Picker {
    pub pods: Vec<Arc<Pod>>,
    /// Until the head of a good response.
    latency: Option<Duration>,
}

/// A request whose outcome tells of its pod's health. The only pod has nothing to be compared with.
pub struct Sample {
    began: Instant,
    is_trial: bool,
}

impl Picker {
    /// An avoided pod gets requests only if every pod that can be reached is avoided.
    pub fn pick(&self, has_room: impl Fn(&Pod) -> bool) -> Option<(Arc<Pod>, Option<Sample>)> {
        let is_free = |pod: &&Arc<Pod>| has_room(pod) && pod.paused_until().is_none();
        let count = self.pods.len();
        if count < 2 {
            return self.pods.first().filter(is_free).map(|pod| (pod.clone(), None));
        }
        let (now, max_silence) = (Instant::now(), self.max_silence());
        let is_well = |pod: &&Arc<Pod>| !pod.health.lock().is_avoided(now, max_silence);
        let active = |pod: &&Arc<Pod>| pod.active.load(Relaxed);

        let first = fastrand::usize(..count);
        let pair = [first, (first + fastrand::usize(1..count)) % count].map(|index| &self.pods[index]);
        let free = || self.pods.iter().filter(is_free);
        let has_well = || self.pods.iter().filter(is_well).any(|pod| pod.paused_until().is_none());
        let pod = (pair.into_iter().filter(is_free).filter(is_well).min_by_key(active))
            .or_else(|| free().filter(is_well).min_by_key(active))
            .or_else(|| free().min_by_key(active).filter(|_| !has_well()))?;
        let is_trial = pod.health.lock().begin(now, max_silence);
        Some((pod.clone(), Some(Sample { began: now, is_trial })))
    }

    pub fn record(&mut self, pod: &Arc<Pod>, sample: Sample, outcome: Outcome) {
        let now = Instant::now();
        pod.health.lock().end(now, outcome, sample.is_trial);
        if outcome == Outcome::Success {
            let latency = now - sample.began;
            let average = |old: Duration| (old * (LATENCY_SAMPLES - 1) + latency) / LATENCY_SAMPLES;
            self.latency = Some(self.latency.map_or(latency, average));
        } else if outcome == Outcome::Failure && pod.health.lock().fails_often() {
            self.compare(pod);
        }
    }

    /// For a response that began well.
    pub fn record_late_failure(&self, pod: &Arc<Pod>) {
        pod.health.lock().fail_late();
        if pod.health.lock().fails_often() {
            self.compare(pod);
        }
    }

    /// The pods are held against their lower quartile, so that most of them may be broken at once.
    fn compare(&self, failed: &Arc<Pod>) {
        let mut rates = Vec::from_iter(self.pods.iter().map(|pod| pod.health.lock().failure_rate));
        let Some(last) = rates.len().checked_sub(1) else { return };
        let usual = *rates.select_nth_unstable_by(last / 4, f32::total_cmp).1;
        self.pods.iter().for_each(|pod| pod.health.lock().compare(usual, Arc::ptr_eq(pod, failed)));
    }

    fn max_silence(&self) -> Duration {
        self.latency.map_or(Duration::MAX, |latency| SHORTEST_STALL.max(latency * STALL_FACTOR))
    }
}
