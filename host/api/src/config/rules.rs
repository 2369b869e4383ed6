//! The types of values in config maps and annotations.

use std::time::Duration;

use crate::quantity;

/// What a value must be, in words for an error, and the function that parses it.
pub struct Rule<T>(pub &'static str, pub fn(&str) -> Option<T>);

impl<T> Rule<T> {
    pub fn expected(&self) -> &'static str {
        self.0
    }

    pub fn parse(&self, text: &str) -> Option<T> {
        self.1(text)
    }
}

pub const TEXT: Rule<String> = Rule("text", |text| Some(text.into()));
pub const COUNT: Rule<u32> =
    Rule("a whole number from 0 to 2147483647", |text| text.parse::<i32>().ok()?.try_into().ok());
pub const BOOLEAN: Rule<bool> = Rule("true or false", |text| match text.to_ascii_lowercase().as_str() {
    "true" | "t" | "1" => Some(true),
    "false" | "f" | "0" => Some(false),
    _ => None,
});
pub const QUANTITY: Rule<String> = Rule(quantity::EXPECTED, |text| quantity::nanos(text).map(|_| text.into()));
pub const ANY_DURATION: Rule<Duration> = Rule("a duration such as 90s or 10m", duration);
pub const DURATION: Rule<Duration> =
    Rule("a duration above zero, such as 10s", |text| duration(text).filter(|duration| !duration.is_zero()));
pub const SECONDS: Rule<Duration> = Rule("a duration in whole seconds, such as 90s or 10m", |text| {
    duration(text).filter(|duration| duration.subsec_nanos() == 0)
});

/// Go's limit, about 292 years. Adding a longer one to a time could overflow.
const MAX_DURATION: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

fn duration(text: &str) -> Option<Duration> {
    let duration = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative())?;
    Some(Duration::from(duration)).filter(|duration| *duration <= MAX_DURATION)
}
