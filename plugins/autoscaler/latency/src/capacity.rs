//! The queueing model: what pods can do within the target. Times are in seconds, and rates in requests a second.

use crate::app::App;

/// With no `containerConcurrency`, a pod gets this many requests at once until it shows that it can take more.
const FIRST_SLOTS: f64 = 100.0;

pub struct Capacity {
    /// The app's mean time.
    pub app_time: f64,
    /// How long a request may wait.
    pub slack: f64,
    /// The share of requests that may wait longer.
    pub risk: f64,
    /// The most that a pod serves.
    pub pod_rate: f64,
    /// `containerConcurrency`, unless there is no limit.
    slots: Option<f64>,
    variability: f64,
}

impl Capacity {
    /// `rate_limit` is the rate above which a pod slows down too much, if that is known.
    pub fn new(app: &App, target: f64, risk: f64, container_concurrency: u32, rate_limit: Option<f64>) -> Self {
        let (app_time, slots) = (app.mean(target), (container_concurrency > 0).then_some(container_concurrency.into()));
        let pod_rate = match slots {
            Some(slots) => rate_limit.unwrap_or(f64::INFINITY).min(slots / app_time),
            None => rate_limit.unwrap_or(FIRST_SLOTS / app_time.min(target)),
        };
        Self { app_time, slack: app.slack(target, risk), risk, pod_rate, slots, variability: app.variability() }
    }

    /// Whether a pod is full before all of its slots are taken.
    pub fn is_rate_limited(&self) -> bool {
        self.slots.is_none_or(|slots| self.pod_rate < slots / self.app_time)
    }

    /// How fast a pod takes requests from a queue. The proxy fills its slots, whatever `pod_rate` is.
    pub fn intake_rate(&self) -> f64 {
        (self.slots.unwrap_or(FIRST_SLOTS) / self.app_time).max(self.pod_rate)
    }

    /// The requests that a pod works on when it is full.
    pub fn pod_load(&self) -> f64 {
        self.pod_rate * self.app_time
    }

    /// The fewest pods for requests that arrive at random at this rate.
    pub fn pods_for(&self, rate: f64) -> u32 {
        let busy = rate * self.app_time;
        let for_slots = self.slots.map_or(0.0, |slots| (busy + self.spare_slots(busy)) / slots);
        for_slots.max(rate / self.pod_rate).ceil() as u32
    }

    /// Square-root staffing. With `s` spare slots and `b = s / deviation`, about `exp(-1.25 b - 0.25 b²)` of the
    /// requests wait at all, a fit to Erlang's C formula. Their waits are exponential, with the mean
    /// `variability * app_time / s`. Setting the share that waits past the slack to `risk` gives a quadratic in `s`.
    fn spare_slots(&self, busy: f64) -> f64 {
        if busy <= 0.0 {
            return 0.0;
        }
        // The second term keeps the fit close for less than a few busy slots.
        let variance = busy + busy.sqrt().min(0.5);
        let linear = 1.25 / variance.sqrt() + self.slack / (self.variability * self.app_time);
        let exponent = -self.risk.ln();
        2.0 * exponent / (linear + (linear * linear + exponent / variance).sqrt())
    }
}
