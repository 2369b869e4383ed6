use std::cmp::Reverse;

use serde::Deserialize;

use crate::Entries;

/// Names, such as domains, each with a label selector for the objects that get that name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selectors(Vec<(String, Entries)>);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Entry {
    selector: Option<Entries>,
    /// Marks a domain for a wildcard certificate.
    #[serde(rename = "type")]
    _kind: Option<String>,
}

impl Selectors {
    /// The entries must be in the order of their names.
    pub(super) fn new(entries: impl IntoIterator<Item = (String, Option<Entry>)>) -> Self {
        let selector = |entry: Option<Entry>| entry.and_then(|entry| entry.selector).unwrap_or_default();
        Self(entries.into_iter().map(|(name, entry)| (name, selector(entry))).collect())
    }

    /// The name whose selector matches the most labels; the first in the alphabet wins a tie.
    pub fn find(&self, labels: &Entries) -> Option<&str> {
        let matches = |selector: &Entries| selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        let matching = self.0.iter().filter(|(_, selector)| matches(selector));
        matching.min_by_key(|(_, selector)| Reverse(selector.len())).map(|(name, _)| name.as_str())
    }
}
