//! The rate of requests to have pods for, from the arrivals of each second.

use ebb_sdk::autoscaler::Sample;

/// The time constants of the two averages.
const SLOW_SECONDS: f64 = 10.0;
const FAST_SECONDS: f64 = 2.0;

pub struct Demand {
    slow: Average,
    fast: Average,
    /// The highest rates of the present block of seconds, and of the one before.
    peaks: [f64; 2],
    block_seconds: u64,
    /// The Unix time of the next sample. Blocks follow the clock, so that they do not shift between calls.
    second: u64,
}

impl Demand {
    pub fn new(app_time: f64, startup: f64, first_second: u64) -> Self {
        // Arrivals that are closer together than the app's time load it as if they were even.
        let (slow, fast) = (Average::over(app_time.max(SLOW_SECONDS)), Average::over(app_time.max(FAST_SECONDS)));
        Self { slow, fast, peaks: [0.0; 2], block_seconds: block_seconds(startup), second: first_second }
    }

    /// The rate at the end of the history.
    pub fn latest(history: &[Sample], app_time: f64, startup: f64, now_ms: u64) -> f64 {
        let samples = last(history, (5.0 * app_time.max(SLOW_SECONDS)) as usize + 2 * block_seconds(startup) as usize);
        let mut demand = Self::new(app_time, startup, (now_ms / 1000).saturating_sub(samples.len() as u64));
        samples.iter().fold(0.0, |_, sample| demand.step(sample))
    }

    /// Takes in one second. The rate rises at once, and falls after one or two blocks.
    pub fn step(&mut self, sample: &Sample) -> f64 {
        if self.second.is_multiple_of(self.block_seconds) {
            self.peaks = [0.0, self.peaks[0]];
        }
        self.second += 1;
        let arrivals = f64::from(sample.requests.max(0.0));
        let (slow, fast) = (self.slow.step(arrivals), self.fast.step(arrivals));
        // The fast average counts only as far as chance does not explain it.
        let deviation = (fast * self.fast.gain / (2.0 - self.fast.gain)).sqrt();
        self.peaks[0] = self.peaks[0].max(slow).max(fast - 2.0 * deviation);
        self.peaks[0].max(self.peaks[1])
    }
}

/// A pod that is removed and then needed again costs a start, so pods are kept for a few start-up times.
pub fn block_seconds(startup: f64) -> u64 {
    (2.0 * startup).clamp(20.0, 300.0) as u64
}

pub fn last(history: &[Sample], seconds: usize) -> &[Sample] {
    &history[history.len().saturating_sub(seconds)..]
}

pub fn arrivals(samples: &[Sample]) -> f64 {
    samples.iter().map(|sample| f64::from(sample.requests.max(0.0))).sum()
}

pub fn is_busy(sample: &Sample) -> bool {
    sample.requests > 0.0 || sample.concurrency > 0.0
}

/// An exponential moving average, which a short history does not dilute.
struct Average {
    gain: f64,
    sum: f64,
    weight: f64,
}

impl Average {
    fn over(seconds: f64) -> Self {
        Self { gain: 1.0 / seconds, sum: 0.0, weight: 0.0 }
    }

    fn step(&mut self, value: f64) -> f64 {
        self.sum += self.gain * (value - self.sum);
        self.weight += self.gain * (1.0 - self.weight);
        self.sum / self.weight
    }
}
