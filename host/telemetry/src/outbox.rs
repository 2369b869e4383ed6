//! A queue that never makes its sender wait, and the count of what has been lost.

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
pub struct Loss(Arc<AtomicU64>);

impl Loss {
    pub fn add(&self, count: usize) {
        self.0.fetch_add(count as u64, Relaxed);
    }
}

#[derive(Default)]
pub struct Losses {
    pub metrics: Loss,
    pub traces: Loss,
    pub request_log: Loss,
}

impl Losses {
    pub fn report(&self, snapshot: &mut Snapshot) {
        for (signal, loss) in [("metrics", &self.metrics), ("traces", &self.traces), ("request_log", &self.request_log)]
        {
            snapshot.counter(&DROPPED, &[("signal", signal)].into(), loss.0.load(Relaxed));
        }
    }
}

pub struct Outbox<T>(Sender<T>, Loss);

impl<T> Outbox<T> {
    pub fn new(loss: &Loss) -> (Self, Receiver<T>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender, loss.clone()), receiver)
    }

    pub fn put(&self, item: T) {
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
        let loss = Loss::default();
        let (outbox, receiver) = Outbox::new(&loss);
        (0..CAPACITY + 3).for_each(|item| outbox.put(item));
        assert_eq!((receiver.len(), loss.0.load(Relaxed)), (CAPACITY, 3));
    }
}
