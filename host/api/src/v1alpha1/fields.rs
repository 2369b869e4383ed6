//! Moves the fields of JSON objects.

use serde_json::Value;

pub type Fields = serde_json::Map<String, Value>;

/// Removes a field, and treats null as absent.
pub fn take(fields: &mut Fields, name: &str) -> Option<Value> {
    fields.remove(name).filter(|value| !value.is_null())
}

pub fn put(fields: &mut Fields, name: &str, value: Option<impl Into<Value>>) {
    fields.extend(value.map(|value| (name.into(), value.into())));
}

/// The object at a JSON pointer, which is created if it is absent.
pub fn object_at<'a>(root: &'a mut Value, pointer: &str) -> Option<&'a mut Fields> {
    let make = |value: &'a mut Value| {
        if value.is_null() {
            *value = Fields::new().into();
        }
        value.as_object_mut()
    };
    pointer.split('/').skip(1).try_fold(make(root)?, |fields, name| make(fields.entry(name).or_insert(Value::Null)))
}
