//! Distinguishes a template that has changed from one that a Go client, such as kn, has only read and written back.

use serde_json::{Value, json};

use super::RevisionTemplate;
use crate::quantity;

/// Go adds or leaves out these fields when they are false, 0 or empty, as it does any empty list.
const OMIT_EMPTY: [&str; 25] = [
    "annotations",
    "divisor",
    "failureThreshold",
    "hostIPC",
    "hostNetwork",
    "hostPID",
    "imagePullPolicy",
    "initialDelaySeconds",
    "labels",
    "limits",
    "metadata",
    "name",
    "nodeSelector",
    "periodSeconds",
    "prefix",
    "readOnly",
    "requests",
    "resources",
    "serviceAccountName",
    "stdin",
    "stdinOnce",
    "subPath",
    "tty",
    "value",
    "workingDir",
];

/// The user chooses the keys of these maps, so `OMIT_EMPTY` does not apply inside them.
const USER_MAPS: [&str; 5] = ["annotations", "labels", "matchLabels", "nodeSelector", "volumeAttributes"];

impl RevisionTemplate {
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self == other || normalize(json!(self), "", "") == normalize(json!(other), "", "")
    }
}

fn normalize(value: Value, name: &str, parent: &str) -> Value {
    let is_quantity = matches!(name, "divisor" | "sizeLimit") || matches!(parent, "limits" | "requests");
    match value {
        Value::String(text) if is_quantity => quantity::nanos(&text).map_or(text.into(), |nanos| json!(nanos as f64)),
        Value::Array(items) => items.into_iter().map(|item| normalize(item, "", name)).collect(),
        Value::Object(fields) if !USER_MAPS.contains(&name) => {
            let fields = fields.into_iter().map(|(field, value)| (normalize(value, &field, name), field));
            let is_zero = |value: &Value| value == false || value == 0.0 || value == "" || *value == json!({});
            let significant = fields
                .filter(|(value, field)| *value != json!([]) && !(OMIT_EMPTY.contains(&&**field) && is_zero(value)));
            significant.map(|(value, field)| (field, value)).collect()
        }
        value => value,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_spelling_is_overlooked() {
        let template = |container: &Value| {
            serde_json::from_value::<RevisionTemplate>(json!({"spec": {"containers": [container]}})).unwrap()
        };
        for (one, other, is_same) in [
            (json!({}), json!({"resources": {}, "args": []}), true),
            (json!({"resources": {"limits": {"cpu": 0.01}}}), json!({"resources": {"limits": {"cpu": "10m"}}}), true),
            (json!({"env": [{"name": "A", "value": ""}]}), json!({"env": [{"name": "A"}]}), true),
            (json!({"resources": {"limits": {"cpu": "1"}}}), json!({"resources": {"limits": {"cpu": "1001m"}}}), false),
            (json!({"env": [{"name": "A", "value": "1"}]}), json!({"env": [{"name": "A", "value": "1000m"}]}), false),
            (json!({"securityContext": {}}), json!({"securityContext": {"runAsUser": 0}}), false),
            (json!({"args": []}), json!({"args": [""]}), false),
        ] {
            assert_eq!(template(&one).means_the_same_as(&template(&other)), is_same, "{one} and {other}");
        }
    }
}
