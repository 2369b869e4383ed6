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
        // A copy or a move deepens the object however short its path is.
        body::check_depth(object)?;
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
        let failure = operate(&mut json!({"a": {}}), copies).unwrap_err();
        assert!(failure.message.contains("nested"), "{}", failure.message);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn without_directives_it_is_a_merge_patch(mut target in value("[abé]"), patch in value("[abé]")) {
            let mut expected = target.clone();
            json_patch::merge(&mut expected, &patch);
            merge(&mut target, &patch);
            prop_assert_eq!(target, expected);
        }

        #[test]
        fn a_directive_never_becomes_a_field(mut target in value(FIELDS), patch in value(DIRECTIVES)) {
            merge(&mut target, &patch);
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
            merge(&mut target, &json!({"finalizers": added, "$deleteFromPrimitiveList/finalizers": removed}));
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
            match operate(&mut object, steps.into_iter().map(step).collect()) {
                Ok(()) => prop_assert!(body::check_depth(&object).is_ok()),
                Err(failure) => prop_assert!(failure.code.is_client_error() && !failure.message.is_empty()),
            }
        }
    }
}
