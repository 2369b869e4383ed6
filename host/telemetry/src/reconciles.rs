//! Counts and times the reconciles of each kind.

use std::{collections::BTreeMap, time::Instant};

use parking_lot::Mutex;

use crate::metrics::{Histogram, Labels, Metric, Snapshot};

const DURATION: Metric = Metric::new("ebb_reconcile_duration_seconds", "The time that each reconcile has taken.");
const FAILURES: Metric = Metric::new("ebb_reconcile_failures_total", "Reconciles that failed, and are tried again.");

/// The durations and the number of failures, by kind.
#[derive(Default)]
pub struct ReconcileMetrics(Mutex<BTreeMap<&'static str, (Histogram, u64)>>);

/// Counts when dropped, so that work which panics or is cut short is a failure too.
pub struct Attempt<'a> {
    all: &'a ReconcileMetrics,
    kind: &'static str,
    started: Instant,
    has_failed: bool,
}

impl ReconcileMetrics {
    pub fn begin(&self, kind: &'static str) -> Attempt<'_> {
        Attempt { all: self, kind, started: Instant::now(), has_failed: true }
    }

    pub fn report(&self, snapshot: &mut Snapshot) {
        for (kind, (duration, failures)) in &*self.0.lock() {
            let labels = Labels::from([("kind", kind)]);
            snapshot.histogram(&DURATION, &labels, duration);
            snapshot.counter(&FAILURES, &labels, *failures);
        }
    }
}

impl Attempt<'_> {
    pub fn end<T, E>(mut self, outcome: Result<T, E>) -> Result<T, E> {
        self.has_failed = outcome.is_err();
        outcome
    }
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let mut all = self.all.0.lock();
        let (duration, failures) = all.entry(self.kind).or_default();
        duration.observe(self.started.elapsed());
        *failures += u64::from(self.has_failed);
    }
}
