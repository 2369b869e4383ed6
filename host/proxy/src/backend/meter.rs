//! Averages the number of requests over time.

use tokio::time::Instant;

pub struct Meter {
    started: Instant,
    changed: Instant,
    level: u32,
    /// Request-seconds, until `changed`.
    area: f64,
    arrivals: u32,
}

impl Default for Meter {
    fn default() -> Self {
        let now = Instant::now();
        Self { started: now, changed: now, level: 0, area: 0.0, arrivals: 0 }
    }
}

impl Meter {
    pub fn count_arrival(&mut self) {
        self.arrivals = self.arrivals.saturating_add(1);
    }

    pub fn set_level(&mut self, level: u32) {
        let now = Instant::now();
        self.area += f64::from(self.level) * (now - self.changed).as_secs_f64();
        (self.changed, self.level) = (now, level);
    }

    /// The average level and the arrivals a second since the last call, unless both are zero.
    pub fn take(&mut self) -> Option<(f32, f32)> {
        self.set_level(self.level);
        // A revision's first period may be very short, and one request in it is no flood.
        let seconds = (self.changed - self.started).as_secs_f64().max(1.0);
        let (area, arrivals) = (self.area, f64::from(self.arrivals));
        (self.started, self.area, self.arrivals) = (self.changed, 0.0, 0);
        (area > 0.0 || arrivals > 0.0).then_some(((area / seconds) as f32, (arrivals / seconds) as f32))
    }
}
