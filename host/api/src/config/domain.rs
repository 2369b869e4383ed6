use std::cmp::Reverse;

use serde::Deserialize;

use super::Reader;
use crate::{Entries, names};

/// `config-domain`: the domain under which each Route is public.
#[derive(Clone, Debug, PartialEq)]
pub struct Domains(Vec<(String, Entries)>);

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    selector: Option<Entries>,
    /// Marks a domain for a wildcard certificate.
    #[serde(rename = "type")]
    _kind: Option<String>,
}

impl Domains {
    pub(super) fn read(reader: &Reader) -> Self {
        let mut domains = Vec::new();
        for (domain, value) in reader.entries.iter().filter(|(key, _)| *key != "_example") {
            let path = reader.path.at(domain);
            if !names::is_host(domain) {
                path.refuse("the key must be a domain name in lower case, such as example.com");
            }
            match serde_saphyr::from_str::<Option<Entry>>(value) {
                Ok(entry) => domains.push((domain.clone(), entry.and_then(|entry| entry.selector).unwrap_or_default())),
                Err(error) => path.refuse(format_args!(
                    "must be empty, or YAML with a selector of labels: {}",
                    error.without_snippet()
                )),
            }
        }
        Self(domains)
    }

    /// The domain whose selector matches the most labels; the first in the alphabet wins a tie.
    pub fn find(&self, labels: &Entries) -> Option<&str> {
        let matches = |selector: &Entries| selector.iter().all(|(key, value)| labels.get(key) == Some(value));
        let matching = self.0.iter().filter(|(_, selector)| matches(selector));
        matching.min_by_key(|(_, selector)| Reverse(selector.len())).map(|(domain, _)| domain.as_str())
    }
}
