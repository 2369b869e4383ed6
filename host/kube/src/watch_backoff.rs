//! The backoff of a watch that fails.
//!
//! kube's default grows to a minute, and a watch needs two tries after an outage. A request for a revision with no
//! pods would wait for both.

use std::time::Duration;

use ebb_net::Backoff;

pub struct WatchBackoff(Backoff);

impl Default for WatchBackoff {
    fn default() -> Self {
        Self(Backoff::new(Duration::from_millis(500), Duration::from_secs(3)))
    }
}

impl Iterator for WatchBackoff {
    type Item = Duration;

    /// With jitter, so that the watches of all replicas do not return to the API server at once.
    fn next(&mut self) -> Option<Duration> {
        Some(self.0.next_delay().mul_f64(1.0 + fastrand::f64()))
    }
}

impl kube::runtime::utils::Backoff for WatchBackoff {
    fn reset(&mut self) {
        self.0.reset();
    }
}
