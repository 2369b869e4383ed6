//! What the webhook does for `serving.knative.dev/v1alpha1`. Defaults and validation see only v1.

use ebb_api::v1alpha1::{
    API_VERSION, ErrorPaths, STORED_API_VERSION, VERSION, merging, {self},
};
use kube::core::{
    DynamicObject, Status,
    admission::{AdmissionRequest, AdmissionResponse},
    conversion::{ConversionRequest, ConversionResponse},
};
use serde_json::{Value, json};

use super::Reviewer;

type Request = AdmissionRequest<DynamicObject>;

pub fn convert(mut request: ConversionRequest) -> ConversionResponse {
    let convert: fn(&mut Value) = match request.desired_api_version.as_str() {
        API_VERSION => merging::from_v1,
        STORED_API_VERSION => merging::to_v1,
        other => {
            let status = Status::failure(&format!("ebb does not serve {other}"), "BadRequest");
            return ConversionResponse::for_request(request).failure(status);
        }
    };
    let mut objects = std::mem::take(&mut request.objects);
    objects.iter_mut().for_each(convert);
    ConversionResponse::for_request(request).success(objects)
}

/// Sees an object as it was written, before any conversion.
pub fn admit(_: &Reviewer, request: &Request) -> AdmissionResponse {
    let (given, old) = (json!(request.object), request.old_object.as_ref().map(|old| json!(old)));
    let (mut normalized, response) = (given.clone(), AdmissionResponse::from(request));
    match v1alpha1::admit(&mut normalized, old.as_ref()) {
        Ok(()) => response.with_patch(json_patch::diff(&given, &normalized)).unwrap_or_else(AdmissionResponse::invalid),
        Err(faults) => response.deny(format_args!("validation failed:\n{faults}")),
    }
}

/// Names fields as the request did, before the API server converted it.
pub fn reword(request: &Request, response: &mut AdmissionResponse) {
    if request.request_kind.as_ref().is_some_and(|kind| kind.version == VERSION) {
        let mut written = json!(request.object);
        v1alpha1::from_v1(&mut written);
        let error_paths = ErrorPaths::of(&written);
        for message in response.warnings.iter_mut().flatten().chain([&mut response.result.message]) {
            *message = error_paths.reword(message);
        }
    }
}
