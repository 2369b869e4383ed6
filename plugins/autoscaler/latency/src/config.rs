//! The parameters.

use std::{ops::RangeInclusive, time::Duration};

use ebb_sdk::{autoscaler::Parameters, parse_duration};

/// The share of requests that may be slower than a 95th percentile.
pub const ALLOWED_LATE: f64 = 0.05;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

pub struct Config {
    /// In seconds.
    pub target: f64,
    /// The share of late requests to aim for.
    pub aim: f64,
    pub lookback_seconds: u32,
    pub idle_timeout_ms: u64,
}

impl Config {
    pub fn read(parameters: &mut Parameters) -> Self {
        let mut is_given = false;
        let target = parameters.parse("p95", |text| {
            is_given = true;
            duration(text, Duration::from_millis(1)..=HOUR, "from 1ms to 1h, such as 500ms")
        });
        if !is_given {
            parameters.refuse("p95", "is required: the time that 95% of requests should not exceed, such as 500ms");
        }
        let percent = parameters.number("late-percent", 0.1..=ALLOWED_LATE * 100.0);
        let lookback = parameters.parse("lookback", |text| duration(text, MINUTE..=HOUR, "from 1m to 1h"));
        let idle_timeout =
            parameters.parse("idle-timeout", |text| duration(text, Duration::ZERO..=HOUR * 24, "from 0s to 24h"));
        Self {
            target: target.unwrap_or(HOUR).as_secs_f64(),
            aim: percent.unwrap_or(1.5) / 100.0,
            lookback_seconds: lookback.unwrap_or(MINUTE * 15).as_secs() as u32,
            idle_timeout_ms: idle_timeout.unwrap_or(MINUTE * 30).as_millis() as u64,
        }
    }
}

fn duration(text: &str, range: RangeInclusive<Duration>, in_words: &str) -> Result<Duration, String> {
    parse_duration(text).filter(|given| range.contains(given)).ok_or_else(|| format!("must be a duration {in_words}"))
}
