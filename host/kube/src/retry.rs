//! The pauses of a watch that fails.
//!
//! kube's own grow to a minute, and a watch needs two tries after an outage: a request at zero would wait for both.

use std::time::Duration;

use kube::runtime::utils::Backoff;

const STEP_MS: u64 = 500;
const MAX_STEPS: u64 = 6;

#[derive(Default)]
pub struct Pauses {
    steps: u64,
}

impl Iterator for Pauses {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.steps = MAX_STEPS.min(self.steps + 1);
        let least = self.steps * STEP_MS;
        Some(Duration::from_millis(fastrand::u64(least..2 * least)))
    }
}

impl Backoff for Pauses {
    fn reset(&mut self) {
        self.steps = 0;
    }
}
