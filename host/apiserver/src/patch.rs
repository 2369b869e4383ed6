//! JSON patches, merge patches and strategic merge patches.

use ebb_api::yaml::MAX_OBJECT_BYTES;
use http::StatusCode;
use json_patch::PatchOperation;
use serde_json::{Map, Value};

use crate::{
    body,
    failure::{Failure, Outcome},
    request::Request,
};

const MAX_OPERATIONS: usize = 1000;

pub fn apply(request: &Request, mut object: Value, patch: Value) -> Outcome<Value> {
    match request.content_type.as_str() {
        "application/json-patch+json" => operate(&mut object, patch)?,
        "application/merge-patch+json" => json_patch::merge(&mut object, &patch),
        "application/strategic-merge-patch+json" if request.shelf.kind.is_custom() => {
            return Err(body::unsupported("a strategic merge patch of a custom resource; use --type=merge"));
        }
        "application/strategic-merge-patch+json" => merge(&mut object, &patch),
        other => return Err(body::unsupported(format_args!("a patch of type {other:?}"))),
    }
    Ok(object)
}

fn operate(object: &mut Value, patch: Value) -> Outcome<()> {
    let too_large = |message: String| Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message);
    let operations: Vec<PatchOperation> = serde_json::from_value(patch).map_err(Failure::bad_request)?;
    if operations.len() > MAX_OPERATIONS {
        return Err(too_large(format!("a JSON patch may have at most {MAX_OPERATIONS} operations")));
    }
    let mut copied = 0;
    for operation in &operations {
        // Each copy could double the object.
        if let PatchOperation::Copy(copy) = operation {
            copied += object.pointer(copy.from.as_str()).map_or(0, |source| source.to_string().len());
            if copied > MAX_OBJECT_BYTES {
                return Err(too_large("the patch copies more than 3 MiB".into()));
            }
        }
        json_patch::patch(object, std::slice::from_ref(operation)).map_err(|error| {
            Failure::new(StatusCode::UNPROCESSABLE_ENTITY, format!("cannot patch {}: {}", error.path, error.kind))
        })?;
        if operation.path().count() > 2 {
            body::check_depth(object)?;
        }
    }
    Ok(())
}

/// The lists of the writable kinds that are merged and not replaced, each with the field that identifies an item.
fn merge_key(list: &str) -> Option<Option<&'static str>> {
    match list {
        "finalizers" => Some(None),
        "ownerReferences" => Some(Some("uid")),
        "secrets" => Some(Some("name")),
        "ports" => Some(Some("port")),
        _ => None,
    }
}

fn merge(target: &mut Value, patch: &Value) {
    let Some(changes) = patch.as_object() else { return *target = patch.clone() };
    let mut fields = match target.take() {
        Value::Object(fields) if patch["$patch"] != "replace" => fields,
        _ => Map::new(),
    };
    for (name, change) in changes {
        if let Some(list) = name.strip_prefix("$deleteFromPrimitiveList/") {
            if let (Some(Value::Array(items)), Value::Array(unwanted)) = (fields.get_mut(list), change) {
                items.retain(|item| !unwanted.contains(item));
            }
        } else if name.starts_with('$') {
            // The order of these lists means nothing, so `$setElementOrder` needs no work.
        } else if change.is_null() || change["$patch"] == "delete" {
            fields.remove(name);
        } else {
            match (fields.entry(name).or_insert(Value::Null), change, merge_key(name)) {
                (Value::Array(items), Value::Array(changes), Some(key)) => merge_list(items, changes, key),
                (field, ..) => merge(field, change),
            }
        }
    }
    *target = fields.into();
}

fn merge_list(items: &mut Vec<Value>, changes: &[Value], key: Option<&str>) {
    for change in changes {
        match items.iter().position(|item| key.map_or(item == change, |key| item[key] == change[key])) {
            Some(index) if change["$patch"] == "delete" => drop(items.remove(index)),
            Some(index) => merge(&mut items[index], change),
            None if change["$patch"].is_null() => items.push(change.clone()),
            None => {}
        }
    }
}
