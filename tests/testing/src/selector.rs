//! The label and field selectors that ebb uses: `key`, `key=value`, `key!=value` and `key in (one,other)`.

use serde_json::Value;

#[derive(Clone, Default)]
pub struct Selection {
    pub api_version: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub labels: String,
    pub fields: String,
}

impl Selection {
    pub fn matches(&self, object: &Value) -> bool {
        let field = |path: &str| path.split('.').fold(object, |value, name| &value[name]).as_str();
        object["apiVersion"] == *self.api_version
            && object["kind"] == *self.kind
            && self.namespace.as_ref().is_none_or(|namespace| object["metadata"]["namespace"] == **namespace)
            && all_terms(&self.labels, |key| object["metadata"]["labels"][key].as_str())
            && all_terms(&self.fields, field)
    }
}

fn all_terms<'a>(selector: &str, value_of: impl Fn(&str) -> Option<&'a str>) -> bool {
    let mut is_in_set = false;
    let terms = selector.split(move |character| {
        is_in_set = character == '(' || (is_in_set && character != ')');
        character == ',' && !is_in_set
    });
    terms.filter(|term| !term.is_empty()).all(|term| match (term.split_once(" in ("), term.split_once('=')) {
        (Some((key, set)), _) => set.trim_end_matches(')').split(',').any(|one| value_of(key) == Some(one.trim())),
        (_, Some((key, value))) => (value_of(key.trim_end_matches('!')) == Some(value)) != key.ends_with('!'),
        _ => value_of(term.trim_start_matches('!')).is_some() != term.starts_with('!'),
    })
}
