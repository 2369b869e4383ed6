//! Requests in `serving.knative.dev/v1alpha1`. They are translated at the edge, and all within is v1, also the record
//! of who has set which field.

use std::sync::Arc;

use ebb_api::v1alpha1::{self, API_VERSION, Wording};
use serde_json::Value;

use crate::{
    body,
    failure::{Failure, Outcome},
    request::Request,
    store::Object,
    write::Written,
};

/// A stored object, in the version of the request.
pub fn value(request: &Request, mut object: Value) -> Value {
    if request.is_v1alpha1 {
        v1alpha1::from_v1(&mut object);
    }
    object
}

pub fn object(request: &Request, object: &Arc<Object>) -> Arc<Object> {
    if !request.is_v1alpha1 {
        return object.clone();
    }
    Arc::new(Object { metadata: object.metadata.clone(), json: value(request, object.value()).to_string().into() })
}

pub fn written(request: &Request, mut written: Written) -> Outcome<Written> {
    if request.is_v1alpha1 {
        written.json = value(request, serde_json::from_str(&written.json).map_err(Failure::internal)?).to_string();
    }
    Ok(written)
}

/// Has `write` store what a client gave, as v1. `old` is the stored object.
pub fn translate(
    request: &Request,
    old: Option<Value>,
    mut given: Value,
    write: impl FnOnce(Option<Value>, Value) -> Outcome<Written>,
) -> Outcome<Written> {
    if !request.is_v1alpha1 {
        return write(old, given);
    }
    body::check_depth(&given)?;
    let kind = &request.shelf.kind.name;
    let unreadable = |why: &str| Failure::bad_request(format!("cannot read this as a {kind}: {why}"));
    let fields = given.as_object_mut().ok_or_else(|| unreadable("it is not an object"))?;
    for (field, ours) in [("apiVersion", API_VERSION), ("kind", kind)] {
        if let Some(theirs) = fields.insert(field.into(), ours.into()).filter(|theirs| theirs != ours) {
            return Err(unreadable(&format!("its {field} is {theirs}, not {ours:?}")));
        }
    }
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.entry("namespace").or_insert(request.namespace().into());
    }

    // An apply holds only what its manager cares about, and has not been merged with the object.
    let is_apply = request.content_type == body::APPLY;
    if !(request.is_for_status() || is_apply && old.is_some() && given["spec"].is_null()) {
        let shown = old.clone().filter(|_| !is_apply).map(|old| value(request, old));
        v1alpha1::admit(&mut given, shown.as_ref()).map_err(|faults| {
            Failure::bad_request(format!("admission denied the request: validation failed:\n{faults}"))
        })?;
    }
    let wording = Wording::of(&given);
    v1alpha1::to_v1(&mut given);
    let mut written = write(old, given).map_err(|failure| failure.reworded(|text| wording.reword(text)))?;
    written.warnings.iter_mut().for_each(|warning| *warning = wording.reword(warning));
    Ok(written)
}
