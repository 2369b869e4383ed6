//! The requests that ended in some span of time.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::distribution::Distribution;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Responses {
    pub queue: Distribution,
    pub app: Distribution,
    pub total: Distribution,
    pub statuses: Statuses,
    /// The requests that failed in spite of their status: by gRPC's status, or by a body that the app broke off.
    pub other_failures: u32,
    /// The requests that failed or were abandoned for want of a pod, and not through the app.
    pub starved: u32,
}

/// Counts by the first digit of the status, from 1 to 5. At 0 are the requests whose client left before they had one.
pub type Statuses = [u32; 6];

impl Responses {
    /// `app` is `None` for a request that reached no pod, and `status` for one whose client left before it had one.
    pub fn record(&mut self, queue: Duration, app: Option<Duration>, status: Option<u16>) {
        self.queue.record(queue);
        if let Some(app) = app {
            self.app.record(app);
        }
        self.total.record(queue + app.unwrap_or_default());
        // HTTP tells clients to treat a status past 599 as a server's error.
        let count = &mut self.statuses[status.map_or(0, |status| usize::from(status / 100).clamp(1, 5))];
        *count = count.saturating_add(1);
    }

    pub fn add(&mut self, other: &Self) {
        self.queue.add(&other.queue);
        self.app.add(&other.app);
        self.total.add(&other.total);
        self.statuses.iter_mut().zip(other.statuses).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        self.other_failures = self.other_failures.saturating_add(other.other_failures);
        self.starved = self.starved.saturating_add(other.starved);
    }

    pub fn is_empty(&self) -> bool {
        self.statuses == Statuses::default() && self.other_failures == 0
    }
}
