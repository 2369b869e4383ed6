//! The error budget: feedback from the share of requests that were late.

use serde::{Deserialize, Serialize};

/// The weight of a request halves in this time.
const HALF_LIFE_SECONDS: f64 = 1800.0;

/// An outage is not made up for in full, which would take many hours.
const MAX_LATE_SHARE: f32 = 0.2;

#[derive(Default, Deserialize, Serialize)]
pub struct Budget {
    requests: f32,
    late: f32,
}

impl Budget {
    pub fn add(&mut self, seconds: f64, requests: f64, late: f64) {
        let kept = 0.5_f64.powf(seconds / HALF_LIFE_SECONDS);
        self.requests = (f64::from(self.requests) * kept + requests) as f32;
        self.late = ((f64::from(self.late) * kept + late) as f32).min(MAX_LATE_SHARE * self.requests);
    }

    pub fn late_share(&self) -> f64 {
        f64::from(self.late / self.requests.max(1.0))
    }

    /// The share of the coming requests that a wait may make late, if the app makes `app_share` late anyway.
    ///
    /// An excess is made up for within about half as many requests again. A saving is spent four times as slowly.
    pub fn risk(&self, aim: f64, app_share: f64) -> f64 {
        let excess = self.late_share() - aim;
        let gain = if excess > 0.0 { 2.0 } else { 0.5 };
        (aim - app_share - gain * excess).max(aim / 10.0)
    }
}
