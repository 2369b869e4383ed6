//! Reads typed values from config maps and annotations.

use std::{cell::RefCell, collections::HashSet, fmt::Display};

use crate::{Entries, faults::Path};

/// What a value must be, in words, and how to read it.
pub struct Rule<T>(pub &'static str, pub fn(&str) -> Option<T>);

pub mod rules {
    use std::time::Duration;

    use super::Rule;
    use crate::quantity;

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
    const LONGEST: Duration = Duration::from_nanos(i64::MAX.unsigned_abs());

    fn duration(text: &str) -> Option<Duration> {
        let duration = text.parse::<kube::core::Duration>().ok().filter(|duration| !duration.is_negative())?;
        Some(Duration::from(duration)).filter(|duration| *duration <= LONGEST)
    }
}

pub struct Reader<'a> {
    pub(super) entries: &'a Entries,
    pub(super) path: &'a Path<'a>,
    asked: Option<&'a RefCell<HashSet<String>>>,
}

impl<'a> Reader<'a> {
    pub fn new(entries: &'a Entries, path: &'a Path<'a>) -> Self {
        Self { entries, path, asked: None }
    }

    /// Collects every key that is looked for.
    pub(super) fn noting(self, asked: &'a RefCell<HashSet<String>>) -> Self {
        Self { asked: Some(asked), ..self }
    }

    /// The value under the first of `keys` that is present. One that breaks the rule is reported, and counts as unset.
    pub fn get<T>(&self, keys: &[&str], rule: Rule<T>) -> Option<T> {
        // A block scalar in YAML ends with a line break that nobody means.
        let value = rule.1(self.find(keys)?.1.trim());
        if value.is_none() {
            self.refuse(keys, rule.0);
        }
        value
    }

    pub fn refuse(&self, keys: &[&str], expected: impl Display) {
        match self.find(keys) {
            Some((key, value)) => self.path.at(key).expected(expected, value),
            None => self.path.at(keys[0]).refuse(format_args!("must be set to {expected}")),
        }
    }

    fn find(&self, keys: &[&str]) -> Option<(&String, &String)> {
        self.asked.inspect(|asked| asked.borrow_mut().extend(keys.iter().map(ToString::to_string)));
        keys.iter().find_map(|key| self.entries.get_key_value(*key))
    }
}
