//! A latency target such as `p95=2s`, and for how much of the time it is met.

use std::fmt;

use super::{
    latency::rank,
    units::{MINUTE, micros, parse_duration},
};

/// `percent` of the requests take no longer than `time`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Target {
    pub percent: f64,
    pub time: u64,
}

impl Target {
    pub fn parse(text: &str) -> Result<Self, String> {
        let form = || format!("{text:?} must be a percentile and a duration, such as p95=500ms");
        let (name, time) = text.trim().split_once('=').ok_or_else(form)?;
        let percent: f64 = name.strip_prefix(['p', 'P']).and_then(|number| number.parse().ok()).ok_or_else(form)?;
        if !(1.0..=99.99).contains(&percent) {
            return Err(format!("{name} must be a percentile from p1 to p99.99, such as p95 or p99.9"));
        }
        let time = parse_duration(time).map(micros).filter(|time| (1..=60 * MINUTE).contains(time));
        Ok(Self {
            percent,
            time: time.ok_or(format!("{name} must be a duration above zero and up to 1h, such as 500ms"))?,
        })
    }

    /// Whether it holds for so many `requests`, of which `slower` took longer than its time or failed.
    pub fn is_met(&self, requests: u64, slower: u64) -> bool {
        requests - slower >= rank(requests, self.percent)
    }

    pub fn time_ms(&self) -> f64 {
        self.time as f64 / 1000.0
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "p{}={:?}", self.percent, std::time::Duration::from_micros(self.time))
    }
}

/// The minutes in which some request ended, and those of them in which the target was met.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Minutes {
    pub all: u64,
    pub met: u64,
}

/// Judges one revision's requests, minute by minute.
pub struct MinuteCounter {
    target: Target,
    earlier: Minutes,
    minute: u64,
    requests: u64,
    slower: u64,
}

impl MinuteCounter {
    pub fn new(target: Target) -> Self {
        Self { target, earlier: Minutes::default(), minute: 0, requests: 0, slower: 0 }
    }

    /// `latency` is `None` for a failed request.
    pub fn record(&mut self, now: u64, latency: Option<u64>) {
        if now / MINUTE > self.minute {
            *self = Self { earlier: self.minutes(), minute: now / MINUTE, ..Self::new(self.target) };
        }
        self.requests += 1;
        self.slower += u64::from(latency.is_none_or(|latency| latency > self.target.time));
    }

    pub fn minutes(&self) -> Minutes {
        let Self { target, earlier, requests, slower, .. } = *self;
        let counts = requests > 0;
        Minutes {
            all: earlier.all + u64::from(counts),
            met: earlier.met + u64::from(counts && target.is_met(requests, slower)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_minutes_with_requests_count_and_a_failure_is_too_slow() {
        let mut counter = MinuteCounter::new(Target::parse("p50=1ms").unwrap());
        for (minute, latency) in [(2, Some(1000)), (2, None), (3, Some(1001)), (9, None), (10, Some(0))] {
            counter.record(minute * MINUTE, latency);
        }
        assert_eq!(counter.minutes(), Minutes { all: 4, met: 2 });
    }

    #[test]
    fn one_in_a_thousand_may_miss_p99_9() {
        let target = Target::parse("p99.9=1.5s").unwrap();
        assert_eq!((target.is_met(1000, 1), target.is_met(1000, 2), target.is_met(999, 1)), (true, false, false));
        assert_eq!(target.to_string(), "p99.9=1.5s");
    }
}
