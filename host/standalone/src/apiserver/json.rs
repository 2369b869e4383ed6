//! Small edits of objects as JSON.

use serde_json::Value;

/// The time `seconds` from now, in Kubernetes' format.
pub fn timestamp(seconds: i64) -> Value {
    let time = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second().saturating_add(seconds));
    format!("{:.0}", time.unwrap_or(jiff::Timestamp::MAX)).into()
}

/// Sets or removes a field.
pub fn set(object: &mut Value, field: &str, value: Option<&Value>) {
    match (object.as_object_mut(), value) {
        (Some(fields), Some(value)) => drop(fields.insert(field.into(), value.clone())),
        (Some(fields), None) => drop(fields.remove(field)),
        (None, _) => {}
    }
}
