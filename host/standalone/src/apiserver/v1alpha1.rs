//! Requests in `serving.knative.dev/v1alpha1`. Objects are converted on the way in and out. Everything else in the
//! server is v1, including `managedFields`.

use std::sync::Arc;

use ebb_api::v1alpha1::{self, API_VERSION, ErrorPaths};
use serde_json::Value;

use crate::apiserver::{
    body,
    error::{ApiError, ApiResult},
    object::Object,
    request::Request,
    response::WriteResponse,
};

/// Converts a v1 object to the version of the request.
pub fn convert(request: &Request, mut object: Value) -> Value {
    if request.is_v1alpha1 {
        v1alpha1::from_v1(&mut object);
    }
    object
}

pub fn convert_stored(request: &Request, object: &Arc<Object>) -> Arc<Object> {
    if !request.is_v1alpha1 {
        return object.clone();
    }
    Arc::new(Object { metadata: object.metadata.clone(), json: convert(request, object.value()).to_string().into() })
}

pub fn convert_written(request: &Request, mut written: WriteResponse) -> ApiResult<WriteResponse> {
    if request.is_v1alpha1 {
        written.json = convert(request, serde_json::from_str(&written.json).map_err(ApiError::internal)?).to_string();
    }
    Ok(written)
}

/// Converts the object that a client gave to v1, and passes it to `write`. `old` is the stored object.
pub fn write_as_v1(
    request: &Request,
    old: Option<Value>,
    mut given: Value,
    write: impl FnOnce(Option<Value>, Value) -> ApiResult<WriteResponse>,
) -> ApiResult<WriteResponse> {
    if !request.is_v1alpha1 {
        return write(old, given);
    }
    body::check_depth(&given)?;
    let kind = &request.kind().name;
    let invalid_body = |why: &str| ApiError::bad_request(format!("cannot read this as a {kind}: {why}"));
    let fields = given.as_object_mut().ok_or_else(|| invalid_body("it is not an object"))?;
    for (field, expected) in [("apiVersion", API_VERSION), ("kind", kind)] {
        if let Some(actual) = fields.insert(field.into(), expected.into()).filter(|actual| actual != expected) {
            return Err(invalid_body(&format!("its {field} is {actual}, not {expected:?}")));
        }
    }
    if let Some(Value::Object(metadata)) = fields.get_mut("metadata") {
        metadata.entry("namespace").or_insert(request.namespace().into());
    }

    // An apply holds only what its manager cares about, and has not been merged with the object.
    let is_apply = request.content_type == body::APPLY;
    if !(request.is_for_status() || is_apply && old.is_some() && given["spec"].is_null()) {
        let old_v1alpha1 = old.clone().filter(|_| !is_apply).map(|old| convert(request, old));
        v1alpha1::admit(&mut given, old_v1alpha1.as_ref()).map_err(|errors| {
            ApiError::bad_request(format!("admission denied the request: validation failed:\n{errors}"))
        })?;
    }
    let error_paths = ErrorPaths::of(&given);
    v1alpha1::to_v1(&mut given);
    let mut written = write(old, given).map_err(|error| error.with_renamed_fields(|text| error_paths.reword(text)))?;
    written.warnings.iter_mut().for_each(|warning| *warning = error_paths.reword(warning));
    Ok(written)
}
