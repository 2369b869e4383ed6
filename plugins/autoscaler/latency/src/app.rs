//! How long the app takes for a request, without the wait for a pod. Times are in seconds.

use ebb_sdk::autoscaler::Distribution;
use serde::{Deserialize, Serialize};

use crate::config::ALLOWED_LATE;

const BINS: usize = 32;

/// Earlier requests weigh as much as this many, or three times the new ones if that is more.
const REMEMBERED_REQUESTS: f32 = 300.0;

/// A moving average over requests, not over time, so it outlasts a silence.
#[derive(Default, Deserialize, Serialize)]
pub struct App {
    requests: f32,
    mean: f32,
    mean_square: f32,
    /// The shares of all requests, in equal steps of time up to the target.
    bins: [f32; BINS],
    /// The share that took longer than the target.
    late: f32,
}

impl App {
    pub fn add(&mut self, times: &Distribution, target: f64) {
        let count = times.count() as f32;
        if count == 0.0 {
            return;
        }
        self.requests = self.requests.min(REMEMBERED_REQUESTS.max(3.0 * count)) + count;
        let kept = 1.0 - count / self.requests;
        for value in self.bins.iter_mut().chain([&mut self.mean, &mut self.mean_square, &mut self.late]) {
            *value *= kept;
        }
        self.mean += (1.0 - kept) * times.mean_ms as f32 / 1000.0;
        for bucket in &times.buckets {
            let (time, share) = (bucket.ms / 1000.0, bucket.count as f32 / self.requests);
            self.mean_square += share * time * time;
            *self.bins.get_mut((time / target as f32 * BINS as f32) as usize).unwrap_or(&mut self.late) += share;
        }
    }

    pub fn is_measured(&self) -> bool {
        self.requests > 0.0
    }

    /// Until it is measured, half of the target.
    pub fn mean(&self, target: f64) -> f64 {
        if self.is_measured() { f64::from(self.mean).max(1e-5) } else { target / 2.0 }
    }

    /// How long a queue's waits are, against those with exponential times: from a half if all times are equal.
    pub fn variability(&self) -> f64 {
        if self.is_measured() { f64::from(self.mean_square / (2.0 * self.mean * self.mean)).max(0.5) } else { 1.0 }
    }

    /// The share of requests that are late even with no wait.
    pub fn late_share(&self) -> f64 {
        self.late.into()
    }

    /// Whether the app misses the target by itself, by more than chance explains.
    pub fn is_too_slow(&self) -> bool {
        exceeds_allowance(self.late_share() * f64::from(self.requests), self.requests.into())
    }

    /// How long a request may wait. That differs between requests, so this is the one time that makes as many late
    /// when waits are exponential and `risk` of them exceed it.
    pub fn slack(&self, target: f64, risk: f64) -> f64 {
        let on_time = f64::from(self.bins.iter().sum::<f32>());
        if on_time <= 0.0 || self.is_too_slow() {
            // With the target unknown or out of reach, the wait is only kept in proportion.
            return self.mean(target).max(target) / 2.0;
        }
        let late_with = |slack: f64| -> f64 {
            let room = |bin: usize| target * (1.0 - (bin as f64 + 0.5) / BINS as f64);
            let used = self.bins.iter().enumerate().filter(|(_, share)| **share > 1e-5);
            used.map(|(bin, share)| f64::from(*share) * risk.powf(room(bin) / slack)).sum()
        };
        let (mut short, mut long) = (0.0, target);
        for _ in 0..8 {
            let middle = f64::midpoint(short, long);
            *if late_with(middle) > risk * on_time { &mut long } else { &mut short } = middle;
        }
        f64::midpoint(short, long)
    }
}

/// Whether so many of the `requests` are over 5%, by two standard deviations and one request.
pub fn exceeds_allowance(count: f64, requests: f64) -> bool {
    let allowed = ALLOWED_LATE * requests;
    count > allowed + 2.0 * allowed.sqrt() + 1.0
}

/// The number of requests that took longer than the target.
pub fn count_late(times: &Distribution, target: f64) -> f64 {
    let late = times.buckets.iter().filter(|bucket| f64::from(bucket.ms) > target * 1000.0);
    late.map(|bucket| f64::from(bucket.count)).sum()
}
