//! The Go templates for the names of hosts, tags and containers.

use std::collections::HashMap;

use gtmpl_ng::Value;
use kube::api::ObjectMeta;

use super::{Reader, rules};
use crate::Entries;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct NameTemplate(String);

impl NameTemplate {
    pub fn read(reader: &Reader, keys: &[&str], default: &str, what: &str, is_valid: fn(&str) -> bool) -> Self {
        let template = Self(reader.get(keys, rules::TEXT).unwrap_or_else(|| default.into()));
        let sample = ObjectMeta { name: Some("app".into()), namespace: Some("team".into()), ..ObjectMeta::default() };
        let reads_metadata = template.0.contains(".Labels") || template.0.contains(".Annotations");
        match template.render(&sample, &[("Tag", "tag"), ("Domain", "example.com")]) {
            // The sample lacks whichever labels the template expects.
            Ok(name) if is_valid(&name) || reads_metadata => {}
            Ok(name) => reader.refuse(keys, format_args!("a template that gives {what} (this gives {name:?})")),
            Err(error) => reader.refuse(keys, format_args!("a Go template ({error})")),
        }
        template
    }

    pub fn render(&self, object: &ObjectMeta, extra: &[(&str, &str)]) -> Result<String, String> {
        let text = |text: &Option<String>| Value::from(text.clone().unwrap_or_default());
        let map = |entries: &Option<Entries>| {
            Value::Map(entries.iter().flatten().map(|(key, value)| (key.clone(), value.clone().into())).collect())
        };
        let mut fields = HashMap::from([
            ("Name".to_owned(), text(&object.name)),
            ("Namespace".to_owned(), text(&object.namespace)),
            ("Labels".to_owned(), map(&object.labels)),
            ("Annotations".to_owned(), map(&object.annotations)),
        ]);
        fields.extend(extra.iter().map(|&(key, value)| (key.to_owned(), value.into())));
        // Go prints nothing for a key that a map of strings lacks.
        let rendered = gtmpl_ng::template(&self.0, Value::Object(fields)).map_err(|error| error.to_string())?;
        Ok(rendered.replace("<no value>", ""))
    }
}
