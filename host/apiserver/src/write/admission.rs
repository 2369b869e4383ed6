//! Asks admission about the writes that the install's webhooks select on a cluster.

use ebb_api::{SYSTEM_NAMESPACE, config::MAPS};
use http::StatusCode;
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse},
};
use serde_json::{Value, json};

use crate::{
    Admission,
    failure::{Failure, Outcome},
    request::{Caller, Request},
};

/// The name in a resource's `creator` and `lastModifier`.
const USER: &str = "ebb-admin";

type Question = fn(&dyn Admission, &AdmissionRequest<DynamicObject>) -> AdmissionResponse;

pub fn mutate(request: &Request, old: Option<&Value>, new: &mut Value) -> Outcome<()> {
    let answer = ask(request, old, new, |admission, question| admission.mutate(question))?;
    let Some(patch) = answer.and_then(|answer| answer.patch) else { return Ok(()) };
    let patch: json_patch::Patch = serde_json::from_slice(&patch).map_err(Failure::internal)?;
    json_patch::patch(new, &patch).map_err(Failure::internal)
}

/// Returns the warnings.
pub fn validate(request: &Request, old: Option<&Value>, new: &Value) -> Outcome<Vec<String>> {
    let answer = ask(request, old, new, |admission, question| admission.validate(question))?;
    Ok(answer.and_then(|answer| answer.warnings).unwrap_or_default())
}

fn ask(request: &Request, old: Option<&Value>, new: &Value, question: Question) -> Outcome<Option<AdmissionResponse>> {
    let (kind, metadata) = (&request.shelf.kind, &new["metadata"]);
    let is_setting = kind.is_core("configmaps")
        && request.namespace() == SYSTEM_NAMESPACE
        && MAPS.iter().any(|name| metadata["name"] == *name);
    let is_leaving = old.is_some_and(|old| !old["metadata"]["deletionTimestamp"].is_null());
    if request.caller == Caller::System || request.is_for_status() || is_leaving || !(kind.is_custom() || is_setting) {
        return Ok(None);
    }
    let starting = || Failure::new(StatusCode::SERVICE_UNAVAILABLE, "ebb is starting; try again");
    let admission = request.admission.as_ref().ok_or_else(starting)?;
    let review = serde_json::from_value(json!({
        "uid": "",
        "kind": {"group": kind.group, "version": kind.version, "kind": kind.name},
        "resource": {"group": kind.group, "version": kind.version, "resource": kind.plural},
        "name": metadata["name"].as_str().unwrap_or_default(),
        "namespace": request.namespace,
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": USER},
        "object": new,
        "oldObject": old,
        "dryRun": request.query.dry_run.is_some(),
    }));
    let answer = question(&**admission, &review.map_err(Failure::bad_request)?);
    if answer.allowed {
        Ok(Some(answer))
    } else {
        Err(Failure::bad_request(format!("admission denied the request: {}", answer.result.message)))
    }
}
