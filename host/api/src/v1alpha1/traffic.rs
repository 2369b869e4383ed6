//! A target's `name`, which v1 calls its `tag`. A hint lists the targets that do not have it in the `usual` field.

use serde_json::Value;

use super::{Fields, hints::Hints, put, take};

pub const NAME: &str = "name";
pub const TAG: &str = "tag";

pub fn to_v1(spec: &mut Fields, usual: &str, hints: &mut Hints) {
    let (other, mut unusual) = (other_than(usual), Vec::new());
    for target in targets(spec) {
        unusual.extend(target.get(other).and_then(Value::as_str).map(str::to_owned));
        let name = take(target, NAME);
        put(target, TAG, name);
    }
    if !unusual.is_empty() {
        hints.set(other, unusual.join(","));
    }
}

pub fn from_v1(spec: &mut Fields, usual: &str, hints: &Hints) {
    let other = other_than(usual);
    for target in targets(spec) {
        let Some(tag) = take(target, TAG) else { continue };
        let is_unusual = hints.get(other).is_some_and(|tags| tags.split(',').any(|listed| tag == listed));
        target.insert(if is_unusual { other } else { usual }.into(), tag);
    }
}

/// Those of a spec or a status.
pub fn targets(fields: &mut Fields) -> impl Iterator<Item = &mut Fields> {
    fields.get_mut("traffic").and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn other_than(usual: &str) -> &'static str {
    if usual == NAME { TAG } else { NAME }
}
