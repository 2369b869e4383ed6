//! Drops the fields that an object's kind does not have, and finds those of the wrong type.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use crate::apiserver::{
    error::{ApiError, ApiResult},
    kinds::{Kind, KindSchema},
    schema::{Violations, join_path},
};

/// Afterwards `object` and its `metadata` are JSON objects.
pub fn prune(kind: &Kind, object: &mut Value) -> ApiResult<Violations> {
    let invalid_body = |error: String| ApiError::bad_request(format!("cannot read this as a {}: {error}", kind.name));
    let mut violations = Violations::default();
    let fields = object.as_object_mut().ok_or_else(|| invalid_body("it is not an object".into()))?;
    for (field, expected) in [("apiVersion", kind.api_version()), ("kind", kind.name.clone())] {
        if let Some(actual) = fields.remove(field).filter(|actual| *actual != *expected) {
            return Err(invalid_body(format!("its {field} is {actual}, not {expected:?}")));
        }
    }
    match &kind.schema {
        // Only ebb writes these kinds, and checking them would slow a cold start.
        _ if !kind.is_persistent => drop(fields.entry("metadata").or_insert(json!({}))),
        KindSchema::BuiltIn { round_trip, .. } => {
            let parsed = round_trip(object).map_err(invalid_body)?;
            find_dropped(object, &parsed, "", &mut violations.unknown);
            *object = parsed;
        }
        KindSchema::Custom(schema) => {
            let given = fields.remove("metadata").filter(|given| !given.is_null()).unwrap_or(json!({}));
            let metadata = serde_path_to_error::deserialize::<_, ObjectMeta>(&given);
            let metadata = json!(metadata.map_err(|error| invalid_body(format!("metadata: {error}")))?);
            find_dropped(&given, &metadata, "metadata", &mut violations.unknown);
            schema.prune(object, "", &mut violations);
            object["metadata"] = metadata;
        }
    }
    object["apiVersion"] = kind.api_version().into();
    object["kind"] = kind.name.clone().into();
    Ok(violations)
}

fn find_dropped(given: &Value, parsed: &Value, path: &str, dropped: &mut Vec<String>) {
    match given {
        Value::Null => {}
        _ if parsed.is_null() => dropped.push(path.into()),
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| find_dropped(value, &parsed[name], &join_path(path, name), dropped));
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_dropped(item, &parsed[index], &format!("{path}[{index}]"), dropped);
            }
        }
        _ => {}
    }
}
