//! Whether an object still is as it was applied.

use serde_json::{Value, json};

use crate::quantity;

/// Maps of text, which are stored as they are given.
const VERBATIM: [&str; 4] = ["annotations", "data", "labels", "nodeSelector"];

/// Whether `found` says all that `wanted` does. The API server drops zero values and respells quantities.
pub fn covers(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| match wanted {
            Value::Object(entries) if VERBATIM.contains(&&**name) && entries.values().all(Value::is_string) => {
                entries.iter().all(|(key, text)| found[name][key] == *text)
            }
            _ => covers(&found[name], wanted),
        }),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len() && found.iter().zip(wanted).all(|(found, wanted)| covers(found, wanted))
        }
        (Value::String(found), Value::String(wanted)) if found != wanted => {
            quantity::nanos(found).is_some_and(|found| Some(found) == quantity::nanos(wanted))
        }
        (Value::Null, _) => wanted == false || wanted == 0 || wanted == "" || *wanted == json!([]) || wanted.is_null(),
        _ => found == wanted,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_respellings_are_no_drift() {
        let wanted = json!({"list": [{"cpu": "0.5", "tty": false, "args": []}], "empty": {}, "name": "a"});
        assert!(covers(&json!({"list": [{"cpu": "500m", "added": 1}], "name": "a"}), &wanted));
        for found in [
            json!({"list": [{"cpu": "600m"}], "name": "a"}),
            json!({"list": [{"cpu": "500m", "tty": true}], "name": "a"}),
            json!({"list": [{"cpu": "500m"}, {}], "name": "a"}),
            json!({"list": [{"cpu": "500m"}]}),
        ] {
            assert!(!covers(&found, &wanted), "{found}");
        }
    }

    #[test]
    fn an_empty_entry_is_an_entry() {
        let wanted = json!({"data": {"example.com": ""}});
        assert!(covers(&json!({"data": {"example.com": "", "other": "a"}}), &wanted));
        assert!(!covers(&json!({}), &wanted));
    }
}
