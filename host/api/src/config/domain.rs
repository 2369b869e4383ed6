use super::{Reader, Selectors};
use crate::names;

/// `config-domain`: the domain under which each Route is public.
pub(super) fn read(reader: &Reader) -> Selectors {
    let entries = reader.entries.iter().filter(|(key, _)| *key != "_example");
    Selectors::new(entries.filter_map(|(domain, value)| {
        let path = reader.path.at(domain);
        if !names::is_host(domain) {
            path.refuse("the key must be a domain name in lower case, such as example.com");
        }
        let entry = serde_saphyr::from_str(value).inspect_err(|error| {
            path.refuse(format_args!("must be empty, or YAML with a selector of labels: {}", error.without_snippet()));
        });
        Some((domain.clone(), entry.ok()?))
    }))
}
