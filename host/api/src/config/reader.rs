//! Reads typed values from config maps and annotations.

use std::{cell::RefCell, collections::HashSet, fmt::Display};

use super::rules::Rule;
use crate::{Entries, faults::Path};

pub struct Reader<'a> {
    pub(super) entries: &'a Entries,
    pub(super) path: &'a Path<'a>,
    known_keys: Option<&'a RefCell<HashSet<String>>>,
}

impl<'a> Reader<'a> {
    pub fn new(entries: &'a Entries, path: &'a Path<'a>) -> Self {
        Self { entries, path, known_keys: None }
    }

    /// Collects every key that is looked up, so that the caller can find the keys that nothing reads.
    pub(super) fn recording_keys(self, known_keys: &'a RefCell<HashSet<String>>) -> Self {
        Self { known_keys: Some(known_keys), ..self }
    }

    /// The value under the first of `keys` that is present. An invalid value is reported, and counts as unset.
    pub fn get<T>(&self, keys: &[&str], rule: Rule<T>) -> Option<T> {
        // A block scalar in YAML ends with a line break that nobody means.
        let value = rule.parse(self.find(keys)?.1.trim());
        if value.is_none() {
            self.refuse(keys, rule.expected());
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
        self.known_keys.inspect(|known_keys| known_keys.borrow_mut().extend(keys.iter().map(ToString::to_string)));
        keys.iter().find_map(|key| self.entries.get_key_value(*key))
    }
}
