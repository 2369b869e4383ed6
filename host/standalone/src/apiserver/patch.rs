//! JSON patches, merge patches and strategic merge patches.

use ebb_api::yaml::MAX_OBJECT_BYTES;
use http::StatusCode;
use json_patch::PatchOperation;
use serde_json::{Map, Value};

use crate::apiserver::{
    body,
    error::{ApiError, ApiResult},
    request::Request,
};

const MAX_OPERATIONS: usize = 1000;

pub fn apply(request: &Request, mut object: Value, patch: Value) -> ApiResult<Value> {
    match request.content_type.as_str() {
        "application/json-patch+json" => apply_json_patch(&mut object, patch)?,
        "application/merge-patch+json" => json_patch::merge(&mut object, &patch),
        "application/strategic-merge-patch+json" if request.kind().is_custom() => {
            return Err(ApiError::unsupported_media_type(
                "a strategic merge patch of a custom resource; use --type=merge",
            ));
        }
        "application/strategic-merge-patch+json" => strategic_merge(&mut object, &patch),
        other => return Err(ApiError::unsupported_media_type(format_args!("a patch of type {other:?}"))),
    }
    Ok(object)
}

fn apply_json_patch(object: &mut Value, patch: Value) -> ApiResult<()> {
    let too_large = |message: String| ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message);
    let operations: Vec<PatchOperation> = serde_json::from_value(patch).map_err(ApiError::bad_request)?;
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
            ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, format!("cannot patch {}: {}", error.path, error.kind))
        })?;
        // A copy or a move deepens the object however short its path is.
        body::check_depth(object)?;
    }
    Ok(())
}

/// `Some` for a list that is merged and not replaced. It holds the field that identifies an item, if items have fields.
fn merge_key(list: &str) -> Option<Option<&'static str>> {
    match list {
        "finalizers" => Some(None),
        "ownerReferences" => Some(Some("uid")),
        "secrets" => Some(Some("name")),
        "ports" => Some(Some("port")),
        _ => None,
    }
}

fn strategic_merge(target: &mut Value, patch: &Value) {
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
                (field, ..) => strategic_merge(field, change),
            }
        }
    }
    *target = fields.into();
}

fn merge_list(items: &mut Vec<Value>, changes: &[Value], key: Option<&str>) {
    for change in changes {
        match items.iter().position(|item| key.map_or(item == change, |key| item[key] == change[key])) {
            Some(index) if change["$patch"] == "delete" => drop(items.remove(index)),
            Some(index) => strategic_merge(&mut items[index], change),
            None if change["$patch"].is_null() => items.push(change.clone()),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, btree_set, vec},
        prelude::*,
        test_runner::RngSeed,
    };
    use serde_json::json;

    use super::*;

    const FIELDS: &str = "finalizers|ports|port|secrets|name";
    const DIRECTIVES: &str = r"finalizers|ports|port|secrets|name|\$patch|\$deleteFromPrimitiveList/(finalizers|é)";
    const POINTER: &str = "(/(a|a|b|b|0|-|~|é|18446744073709551616)){0,2}";

    fn value(keys: &'static str) -> BoxedStrategy<Value> {
        let leaf = prop_oneof![Just(Value::Null), Just(json!(i64::MIN)), "delete|replace|é".prop_map(Value::String)];
        let nested = leaf.prop_recursive(4, 24, 3, move |inner| {
            let object = btree_map(keys, inner.clone(), 0..3).prop_map(|fields| Value::Object(Map::from_iter(fields)));
            prop_oneof![vec(inner, 0..3).prop_map(Value::Array), object]
        });
        nested.boxed()
    }

    #[test]
    fn short_paths_cannot_nest_an_object_past_the_limit() {
        let copies = Value::Array(vec![json!({"op": "copy", "from": "/a", "path": "/a/a"}); 100]);
        let error = apply_json_patch(&mut json!({"a": {}}), copies).unwrap_err();
        assert!(error.message.contains("nested"), "{}", error.message);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn without_directives_it_is_a_merge_patch(mut target in value("[abé]"), patch in value("[abé]")) {
            let mut expected = target.clone();
            json_patch::merge(&mut expected, &patch);
            strategic_merge(&mut target, &patch);
            prop_assert_eq!(target, expected);
        }

        #[test]
        fn a_directive_never_becomes_a_field(mut target in value(FIELDS), patch in value(DIRECTIVES)) {
            strategic_merge(&mut target, &patch);
            prop_assert_eq!(target.is_object(), patch.is_object());
            for (name, change) in patch.as_object().into_iter().flatten() {
                if name.starts_with('$') || change.is_null() {
                    prop_assert!(target.get(name).is_none());
                }
            }
        }

        #[test]
        fn finalizers_merge_as_a_set(
            old in btree_set("[a-d]", 0..3),
            added in btree_set("[c-f]", 0..3),
            removed in btree_set("[ab]", 0..2),
        ) {
            let mut target = json!({"finalizers": old});
            strategic_merge(&mut target, &json!({"finalizers": added, "$deleteFromPrimitiveList/finalizers": removed}));
            let expected = Vec::from_iter(old.difference(&removed).chain(added.difference(&old)));
            prop_assert_eq!(target, json!({"finalizers": expected}));
        }

        #[test]
        fn any_operations_are_done_or_refused_as_the_clients_fault(
            steps in vec(("add|remove|replace|move|copy|test", POINTER, POINTER, value("[ab]")), 1..4),
        ) {
            let step = |(op, from, path, value): (String, String, String, Value)| {
                json!({"op": op, "from": from, "path": path, "value": value})
            };
            let mut object = json!({"a": {"a": [1], "b": {}}, "b": [[], {}]});
            match apply_json_patch(&mut object, steps.into_iter().map(step).collect()) {
                Ok(()) => prop_assert!(body::check_depth(&object).is_ok()),
                Err(error) => prop_assert!(error.code.is_client_error() && !error.message.is_empty()),
            }
        }
    }
}
