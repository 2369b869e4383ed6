//! Averages the number of requests over time.

use tokio::time::Instant;

pub struct Meter {
    started: Instant,
    changed: Instant,
    concurrency: u32,
    /// The integral of the concurrency from `started` to `changed`.
    request_seconds: f64,
    arrivals: u32,
}

impl Default for Meter {
    fn default() -> Self {
        let now = Instant::now();
        Self { started: now, changed: now, concurrency: 0, request_seconds: 0.0, arrivals: 0 }
    }
}

impl Meter {
    pub fn count_arrival(&mut self) {
        self.arrivals = self.arrivals.saturating_add(1);
    }

    pub fn set_concurrency(&mut self, concurrency: u32) {
        let now = Instant::now();
        self.request_seconds += f64::from(self.concurrency) * (now - self.changed).as_secs_f64();
        (self.changed, self.concurrency) = (now, concurrency);
    }

    /// The average concurrency and the arrivals a second since the last call, unless both are zero.
    pub fn take(&mut self) -> Option<(f32, f32)> {
        self.set_concurrency(self.concurrency);
        // A revision's first period may be very short, and one request in it must not look like a high rate.
        let seconds = (self.changed - self.started).as_secs_f64().max(1.0);
        let (request_seconds, arrivals) = (self.request_seconds, f64::from(self.arrivals));
        (self.started, self.request_seconds, self.arrivals) = (self.changed, 0.0, 0);
        (request_seconds > 0.0 || arrivals > 0.0)
            .then_some(((request_seconds / seconds) as f32, (arrivals / seconds) as f32))
    }
}
