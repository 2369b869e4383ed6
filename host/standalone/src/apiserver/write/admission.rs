//! Runs admission for the same writes that ebb's webhooks select on a cluster.

use ebb_api::{SYSTEM_NAMESPACE, config::MAPS};
use ebb_controller::Reviewer;
use http::StatusCode;
use kube::core::{
    DynamicObject,
    admission::{AdmissionRequest, AdmissionResponse},
};
use serde_json::{Value, json};

use crate::apiserver::{
    error::{ApiError, ApiResult},
    request::Request,
    store::Caller,
};

/// The name in a resource's `creator` and `lastModifier`.
const USER: &str = "ebb-admin";

type Webhook = fn(&Reviewer, &AdmissionRequest<DynamicObject>) -> AdmissionResponse;

pub fn mutate(request: &Request, old: Option<&Value>, new: &mut Value) -> ApiResult<()> {
    let response = call(request, old, new, Reviewer::mutate)?;
    let Some(patch) = response.and_then(|response| response.patch) else { return Ok(()) };
    let patch: json_patch::Patch = serde_json::from_slice(&patch).map_err(ApiError::internal)?;
    json_patch::patch(new, &patch).map_err(ApiError::internal)
}

/// Returns the warnings.
pub fn validate(request: &Request, old: Option<&Value>, new: &Value) -> ApiResult<Vec<String>> {
    let response = call(request, old, new, Reviewer::validate)?;
    Ok(response.and_then(|response| response.warnings).unwrap_or_default())
}

fn call(request: &Request, old: Option<&Value>, new: &Value, webhook: Webhook) -> ApiResult<Option<AdmissionResponse>> {
    let (kind, metadata) = (request.kind(), &new["metadata"]);
    let is_ebb_config = kind.is_core("configmaps")
        && request.namespace() == SYSTEM_NAMESPACE
        && MAPS.iter().any(|name| metadata["name"] == *name);
    let is_terminating = old.is_some_and(|old| !old["metadata"]["deletionTimestamp"].is_null());
    if request.caller == Caller::System
        || request.is_for_status()
        || is_terminating
        || !(kind.is_custom() || is_ebb_config)
    {
        return Ok(None);
    }
    let starting = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "ebb is starting; try again");
    let reviewer = request.reviewer.as_ref().ok_or_else(starting)?;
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
    let response = webhook(reviewer, &review.map_err(ApiError::bad_request)?);
    if response.allowed {
        Ok(Some(response))
    } else {
        Err(ApiError::bad_request(format!("admission denied the request: {}", response.result.message)))
    }
}
