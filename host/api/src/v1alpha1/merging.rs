//! Conversion for a Kubernetes API server, which also sends what is left of an object in the midst of an apply.
//!
//! It converts such a remnant only to see which fields it has, and removes from the whole object those that it lacks.
//! A remnant may no longer say which form the object is in, and so it is given the fields of every form.

use serde_json::{Value, json};

use super::{
    API_VERSION, Kind, STORED_API_VERSION,
    hints::{Hints, INLINE},
    service::{self, MANUAL, MODES_WITH_CONFIGURATION, PINNED, RELEASE, ROLLOUT_PERCENT},
    template::{CONCURRENCY, MODEL, NEW},
};

/// The hints that decide where a field of v1 is shown.
const SPELLINGS: [&str; 10] =
    [INLINE, PINNED, RELEASE, ROLLOUT_PERCENT, NEW, "container", "containers", MODEL, CONCURRENCY, "buildName"];

pub fn to_v1(object: &mut Value) {
    let Some(kind) = Kind::of(object, API_VERSION) else { return };
    super::to_v1(object);
    let spec = if kind == Kind::Revision { &object["spec"] } else { &object["spec"][NEW]["spec"] };
    if kind != Kind::Route && spec["containers"].is_null() {
        let mut hints = Hints::take(object);
        for name in SPELLINGS {
            if !hints.has(name) {
                hints.set(name, "");
            }
        }
        hints.put(object);
    }
}

pub fn from_v1(object: &mut Value) {
    let is_service = Kind::of(object, STORED_API_VERSION) == Some(Kind::Service);
    let remnant = (is_service && object["spec"]["traffic"].is_null() && !object["spec"][NEW].is_null())
        .then(|| (Hints::take(&mut object.clone()), object["spec"].clone()));
    super::from_v1(object);
    if let Some((hints, Value::Object(mut spec))) = remnant
        && object["spec"][MANUAL].is_null()
        && let Some(Value::Object(shown)) = object.get_mut("spec")
    {
        let mode = json!({"configuration": service::take_configuration(&mut spec, &hints)});
        for name in MODES_WITH_CONFIGURATION {
            shown.entry(name).or_insert_with(|| mode.clone());
        }
    }
}
