//! Notices that a crowd of clients has left, so that a peak does not set the proxy's memory for good.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use tokio::{task::spawn_blocking, time::sleep};
use tokio_util::task::TaskTracker;

/// Fewer connections than this hold under 10 MiB.
const SMALLEST: usize = 400;

const PERIOD: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Crowd {
    peak: AtomicUsize,
}

impl Crowd {
    pub fn note(&self, connections: usize) {
        self.peak.fetch_max(connections, Relaxed);
    }

    pub async fn tidy_after(&self, connections: &TaskTracker) -> Infallible {
        loop {
            sleep(PERIOD).await;
            if self.has_left(connections.len()) {
                spawn_blocking(ebb_heap::shed).await.ok();
            }
        }
    }

    /// True once each time that half of it has gone.
    fn has_left(&self, connections: usize) -> bool {
        let is_gone = |peak: usize| peak.saturating_sub(connections) >= SMALLEST.max(connections);
        self.peak.fetch_update(Relaxed, Relaxed, |peak| is_gone(peak).then_some(connections)).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn crowd_has_left_once_for_each_half_and_a_few_clients_are_none() {
        let crowd = Crowd::default();
        crowd.note(SMALLEST - 1);
        assert!(!crowd.has_left(0));
        crowd.note(10_000);
        crowd.note(20);
        let seen = [10_001, 5001, 5000, 5000, 10, 0].map(|connections| crowd.has_left(connections));
        assert_eq!(seen, [false, false, true, false, true, false]);
    }
}
