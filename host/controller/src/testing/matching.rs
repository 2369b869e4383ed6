//! Compares the stored objects with what a row expects.

use serde_json::{Value, json};

use super::{fixture::Fixture, objects::parse_condition};

pub fn parse_place(place: &str) -> [&str; 3] {
    let mut words = place.split(' ');
    [(); 3].map(|()| words.next().unwrap_or_default())
}

pub fn read(fixture: &Fixture, place: &str) -> Value {
    let [kind, name, path] = parse_place(place);
    let pointer = String::from_iter(path.split_terminator('.').flat_map(|field| ["/", field]));
    fixture.api.get(kind, name).pointer(&pointer).cloned().unwrap_or_default()
}

pub fn mismatch(fixture: &Fixture, place: &str, expected: &Value) -> Option<String> {
    let found = read(fixture, place);
    (!matches(&found, expected)).then(|| format!("{place} is {found}, not {expected}"))
}

pub fn matches(found: &Value, expected: &Value) -> bool {
    match (found, expected) {
        (Value::String(json), Value::Object(_) | Value::Array(_)) => {
            serde_json::from_str(json).is_ok_and(|found| matches(&found, expected))
        }
        (_, Value::Object(fields)) => fields.iter().all(|(name, expected)| matches(&found[name], expected)),
        (Value::Array(found), Value::Array(expected)) => {
            found.len() == expected.len() && found.iter().zip(expected).all(|(found, one)| matches(found, one))
        }
        _ => found == expected,
    }
}

pub fn condition_mismatch(fixture: &Fixture, place: &str, expected: &str) -> Option<String> {
    let ([name, status, reason, words], object) = (parse_condition(expected), read(fixture, place));
    let found = object["status"]["conditions"].as_array().into_iter().flatten().find(|found| found["type"] == name);
    let is_right = found.map_or(status == "absent" && !object.is_null(), |found| {
        let text = |field: &str| found[field].as_str().unwrap_or_default();
        text("status") == status && text("reason") == reason && text("message").contains(words)
    });
    (!is_right).then(|| format!("{place} has {}, not {expected:?}", json!(found)))
}
