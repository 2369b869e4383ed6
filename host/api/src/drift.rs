//! Whether an object still is as it was applied.

use serde_json::{Value, json};

use crate::quantity;

/// Maps of text, which are stored as they are given.
const VERBATIM: [&str; 4] = ["annotations", "data", "labels", "nodeSelector"];

/// Whether `found` has every field of `wanted`, allowing for the API server, which drops zero values and normalizes
/// quantities.
pub fn contains_fields(found: &Value, wanted: &Value) -> bool {
    match (found, wanted) {
        (_, Value::Object(fields)) => fields.iter().all(|(name, wanted)| match wanted {
            Value::Object(entries) if VERBATIM.contains(&&**name) && entries.values().all(Value::is_string) => {
                entries.iter().all(|(key, text)| found[name][key] == *text)
            }
            _ => contains_fields(&found[name], wanted),
        }),
        (Value::Array(found), Value::Array(wanted)) => {
            found.len() == wanted.len()
                && found.iter().zip(wanted).all(|(found, wanted)| contains_fields(found, wanted))
        }
        (Value::String(found), Value::String(wanted)) if found != wanted => {
            quantity::nanos(found).is_some_and(|found| Some(found) == quantity::nanos(wanted))
        }
        (Value::Null, _) => wanted == false || wanted == 0 || wanted == "" || *wanted == json!([]) || wanted.is_null(),
        _ => found == wanted,
    }
}

/// Leaves out of `wanted` each empty map that has entries in `found`. Server-side apply would turn it into a null,
/// which a custom resource's schema refuses.
pub fn omit_emptied(found: &Value, wanted: &mut Value) {
    let Value::Object(fields) = wanted else { return };
    fields.retain(|name, wanted| {
        omit_emptied(&found[name], wanted);
        *wanted != json!({}) || found[name].as_object().is_none_or(|entries| entries.is_empty())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn defaults_and_respellings_are_no_drift() {
        let wanted = json!({"list": [{"cpu": "0.5", "tty": false, "args": []}], "empty": {}, "name": "a"});
        assert!(contains_fields(&json!({"list": [{"cpu": "500m", "added": 1}], "name": "a"}), &wanted));
        for found in [
            json!({"list": [{"cpu": "600m"}], "name": "a"}),
            json!({"list": [{"cpu": "500m", "tty": true}], "name": "a"}),
            json!({"list": [{"cpu": "500m"}, {}], "name": "a"}),
            json!({"list": [{"cpu": "500m"}]}),
        ] {
            assert!(!contains_fields(&found, &wanted), "{found}");
        }
    }

    #[test]
    fn only_a_map_that_loses_all_its_entries_is_omitted() {
        let mut wanted = json!({"metadata": {"labels": {}}, "new": {}, "same": {}, "list": [{"emptyDir": {}}]});
        omit_emptied(
            &json!({"metadata": {"labels": {"a": "b"}}, "same": {}, "list": [{"emptyDir": {"a": 1}}]}),
            &mut wanted,
        );
        assert_eq!(wanted, json!({"new": {}, "same": {}, "list": [{"emptyDir": {}}]}));
    }

    #[test]
    fn an_empty_entry_is_an_entry() {
        let wanted = json!({"data": {"example.com": ""}});
        assert!(contains_fields(&json!({"data": {"example.com": "", "other": "a"}}), &wanted));
        assert!(!contains_fields(&json!({}), &wanted));
    }
}
