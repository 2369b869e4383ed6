//! Conversion for a Kubernetes API server, which also sends partial objects during a server-side apply.
//!
//! The server converts a partial object only to see which fields the result has, and removes the other fields from
//! the whole object. A partial object may not show which form it was written in, so it gets the fields of every form.

use serde_json::{Value, json};

use super::{
    hints::{Hints, INLINE},
    kind::{API_VERSION, Kind, STORED_API_VERSION},
    service::{self, MANUAL, MODES_WITH_CONFIGURATION, PINNED, RELEASE, ROLLOUT_PERCENT},
    template::{CONCURRENCY, CONCURRENCY_MODEL, TEMPLATE},
};

/// The hints that decide where a field of v1 is shown.
const LAYOUT_HINTS: [&str; 10] = [
    INLINE,
    PINNED,
    RELEASE,
    ROLLOUT_PERCENT,
    TEMPLATE,
    "container",
    "containers",
    CONCURRENCY_MODEL,
    CONCURRENCY,
    "buildName",
];

pub fn to_v1(object: &mut Value) {
    let Some(kind) = Kind::of(object, API_VERSION) else { return };
    super::to_v1(object);
    let spec = if kind == Kind::Revision { &object["spec"] } else { &object["spec"][TEMPLATE]["spec"] };
    if kind != Kind::Route && spec["containers"].is_null() {
        let mut hints = Hints::take(object);
        for name in LAYOUT_HINTS {
            if !hints.has(name) {
                hints.set(name, "");
            }
        }
        hints.put(object);
    }
}

pub fn from_v1(object: &mut Value) {
    let is_service = Kind::of(object, STORED_API_VERSION) == Some(Kind::Service);
    let partial = (is_service && object["spec"]["traffic"].is_null() && !object["spec"][TEMPLATE].is_null())
        .then(|| (Hints::take(&mut object.clone()), object["spec"].clone()));
    super::from_v1(object);
    if let Some((hints, Value::Object(mut spec))) = partial
        && object["spec"][MANUAL].is_null()
        && let Some(Value::Object(shown)) = object.get_mut("spec")
    {
        let mode = json!({"configuration": service::take_configuration(&mut spec, &hints)});
        for name in MODES_WITH_CONFIGURATION {
            shown.entry(name).or_insert_with(|| mode.clone());
        }
    }
}
