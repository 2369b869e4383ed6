//! How many of some requests were bad, and what that says of the true rate.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Tally {
    pub bad: u32,
    pub all: u32,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        (self.bad, self.all) = (self.bad.saturating_add(other.bad), self.all.saturating_add(other.all));
    }

    pub fn rate(self) -> f64 {
        (f64::from(self.bad) / f64::from(self.all.max(1))).min(1.0)
    }

    /// An end of Wilson's interval, so many standard deviations above the rate, or below it if negative.
    pub fn bound(self, deviations: f64) -> f64 {
        let (all, square) = (f64::from(self.all), deviations * deviations);
        let bad = self.rate() * all;
        let spread = (bad * (1.0 - self.rate()) + square / 4.0).sqrt();
        (bad + square / 2.0 + deviations * spread) / (all + square)
    }
}
