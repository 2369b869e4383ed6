//! Virtual time, which is in microseconds from the start of the trace, and how times and numbers are written.

use std::time::Duration;

use ebb_api::config::rules;
use jiff::SignedDuration;

pub const SECOND: u64 = 1_000_000;
pub const MINUTE: u64 = 60 * SECOND;

pub fn micros(duration: Duration) -> u64 {
    duration.as_micros().try_into().unwrap_or(u64::MAX)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    rules::DURATION.parse(text).or_else(|| rules::SECONDS.parse(text)).filter(|_| !text.is_empty())
}

/// As in `1m 30s`.
pub fn format_duration(micros: u64) -> String {
    format!("{:#}", SignedDuration::from_micros(micros.cast_signed()))
}

/// As in `1,500 ms`. A failed request takes an infinite time.
pub fn format_ms(ms: f64) -> String {
    if ms.is_finite() { format!("{} ms", grouped(ms.round() as u64)) } else { "failed".into() }
}

/// As in `1 trial` and `1,200 trials`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", grouped(number / 1000), number % 1000) }
}
