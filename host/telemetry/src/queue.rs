//! A bounded queue that drops an item rather than make its sender wait, and the counts of dropped items.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::Relaxed},
};

use tokio::sync::mpsc::{self, Receiver, Sender};

use crate::metrics::{Metric, Snapshot};

const DROPPED: Metric =
    Metric::new("ebb_telemetry_dropped_total", "Spans, lines and data points that were not delivered.");

const CAPACITY: usize = 4096;

#[derive(Clone, Default)]
pub struct DropCounter(Arc<AtomicU64>);

impl DropCounter {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }
}

#[derive(Default)]
pub struct DropCounters {
    pub metrics: DropCounter,
    pub traces: DropCounter,
    pub request_log: DropCounter,
}

impl DropCounters {
    pub fn report(&self, snapshot: &mut Snapshot) {
        for (signal, dropped) in
            [("metrics", &self.metrics), ("traces", &self.traces), ("request_log", &self.request_log)]
        {
            snapshot.counter(&DROPPED, &[("signal", signal)].into(), dropped.0.load(Relaxed));
        }
    }
}

pub struct LossyQueue<T>(Sender<T>, DropCounter);

impl<T> LossyQueue<T> {
    pub fn new(dropped: &DropCounter) -> (Self, Receiver<T>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender, dropped.clone()), receiver)
    }

    pub fn push(&self, item: T) {
        if self.0.try_send(item).is_err() {
            self.1.add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_counted() {
        let dropped = DropCounter::default();
        let (queue, receiver) = LossyQueue::new(&dropped);
        (0..CAPACITY + 3).for_each(|item| queue.push(item));
        assert_eq!((receiver.len(), dropped.0.load(Relaxed)), (CAPACITY, 3));
    }
}
