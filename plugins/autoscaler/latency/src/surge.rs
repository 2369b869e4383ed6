//! Pods for a queue that would make requests late.

use serde::{Deserialize, Serialize};

use crate::{capacity::Capacity, config::ALLOWED_LATE};

/// Bursts come in groups, and the demand takes a few seconds to show a new rate.
const HOLD_SECONDS: u64 = 5;

/// The load at one moment.
pub struct Backlog {
    /// Requests that no pod has room for.
    pub waiting: f64,
    /// The present rate of arrivals.
    pub rate: f64,
    pub ready: u32,
    /// Ready or starting.
    pub ordered: u32,
}

impl Backlog {
    /// Whether the last request in the queue uses up much of its slack.
    pub fn is_urgent(&self, capacity: &Capacity) -> bool {
        // The fewer requests may be late, the sooner pods are started.
        let tolerated = capacity.slack * capacity.risk / ALLOWED_LATE;
        self.waiting > f64::from(self.ready) * capacity.pod_rate * tolerated
    }

    /// Enough to keep up with the arrivals, and to clear soon the queue that new pods will find.
    ///
    /// The first pods for this queue were ordered `age` ago.
    fn pods(&self, capacity: &Capacity, startup: f64, age: f64) -> u32 {
        let growth = |pods: u32| self.rate - f64::from(pods) * capacity.pod_rate;
        let until_first = growth(self.ready).max(0.0) * (startup - age).max(0.0);
        let until_next = growth(self.ordered) * startup;
        let queue = (self.waiting + if age < startup { until_first } else { until_next }).max(0.0);
        // Requests are late until the queue is clear, so that should add little to the time for which pods start.
        let clearing = (startup / 5.0).max(capacity.slack).max(capacity.app_time);
        (self.rate / capacity.pod_rate + queue / clearing / capacity.intake_rate()).ceil() as u32
    }
}

/// The count for the latest queue. It stays until that queue has been short for a few seconds.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Surge {
    pub pods: u32,
    /// When the pods that are starting were first ordered. Both times are in Unix seconds.
    since: u64,
    until: u64,
}

impl Surge {
    pub fn update(&mut self, backlog: &Backlog, capacity: &Capacity, startup: f64, second: u64) {
        if backlog.is_urgent(capacity) {
            let since = if backlog.ordered > backlog.ready && self.pods > 0 { self.since } else { second };
            let pods = backlog.pods(capacity, startup, second.saturating_sub(since) as f64);
            *self = Self { pods: self.pods.max(pods), since, until: second + HOLD_SECONDS };
        } else if second >= self.until {
            *self = Self::default();
        }
    }
}
