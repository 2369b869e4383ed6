//! Parses single settings, and collects a fault for each that breaks its rule.

use std::{ops::RangeBounds, time::Duration};

use ebb_sdk::{Fault, autoscaler::Settings, lookup, parse_duration};

/// What a value must be, in words and as a parser.
pub struct Rule<T>(pub &'static str, pub fn(&str) -> Option<T>);

pub struct Reader<'a> {
    settings: &'a Settings,
    pub faults: Vec<Fault>,
}

impl<'a> Reader<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        Self { settings, faults: Vec::new() }
    }

    /// Finds an annotation without checking it.
    pub fn lookup(&self, keys: &[&str]) -> Option<(&'a str, &'a str)> {
        lookup(&self.settings.parameters, keys)
    }

    /// Reads an annotation.
    pub fn parameter<T>(&mut self, keys: &[&str], rule: Rule<T>) -> Option<T> {
        self.check(self.lookup(keys)?, rule)
    }

    /// Reads a key of `config-autoscaler`.
    pub fn key<T>(&mut self, key: &str, rule: Rule<T>) -> Option<T> {
        self.check(lookup(&self.settings.configuration, &[key])?, rule)
    }

    pub fn refuse(&mut self, key: &str, message: String) {
        self.faults.push(Fault { key: key.into(), message });
    }

    fn check<T>(&mut self, (key, text): (&str, &str), Rule(allowed, parse): Rule<T>) -> Option<T> {
        let value = parse(text);
        if value.is_none() {
            self.refuse(key, format!("must be {allowed}, not \"{text:.64}\""));
        }
        value
    }
}

pub fn number(text: &str, range: impl RangeBounds<f64>) -> Option<f64> {
    text.parse().ok().filter(|number: &f64| number.is_finite() && range.contains(number))
}

pub fn duration(text: &str, range: impl RangeBounds<Duration>) -> Option<Duration> {
    parse_duration(text).filter(|duration| range.contains(duration))
}

pub fn whole_seconds(text: &str, range: impl RangeBounds<Duration>) -> Option<Duration> {
    duration(text, range).filter(|duration| duration.subsec_nanos() == 0)
}
