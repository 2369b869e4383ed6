//! A target's `name`, which v1 calls its `tag`. A hint lists the targets that do not use the field `default_name`.

use serde_json::Value;

use super::{
    fields::{Fields, put, take},
    hints::Hints,
};

pub const NAME: &str = "name";
pub const TAG: &str = "tag";

pub fn to_v1(spec: &mut Fields, default_name: &str, hints: &mut Hints) {
    let (other, mut exceptions) = (other_than(default_name), Vec::new());
    for target in targets(spec) {
        exceptions.extend(target.get(other).and_then(Value::as_str).map(str::to_owned));
        let name = take(target, NAME);
        put(target, TAG, name);
    }
    if !exceptions.is_empty() {
        hints.set(other, exceptions.join(","));
    }
}

pub fn from_v1(spec: &mut Fields, default_name: &str, hints: &Hints) {
    let other = other_than(default_name);
    for target in targets(spec) {
        let Some(tag) = take(target, TAG) else { continue };
        let is_exception = hints.get(other).is_some_and(|tags| tags.split(',').any(|listed| tag == listed));
        target.insert(if is_exception { other } else { default_name }.into(), tag);
    }
}

/// The traffic targets of a spec or a status.
pub fn targets(fields: &mut Fields) -> impl Iterator<Item = &mut Fields> {
    fields.get_mut("traffic").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn other_than(default_name: &str) -> &'static str {
    if default_name == NAME { TAG } else { NAME }
}
