//! Deleting an object: at once, or by marking it until its finalizers and its grace period are done.

use std::sync::Arc;

use ebb_api::SYSTEM_NAMESPACE;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use crate::apiserver::{
    body,
    collection::WriteGuard,
    error::{ApiError, ApiResult},
    json::timestamp,
    kinds::{Kind, PODS},
    object::Object,
    request::Request,
    response::WriteResponse,
    store::Store,
};

/// These exist from the start, and cannot be deleted.
pub const PERMANENT_NAMESPACES: [&str; 2] = ["default", SYSTEM_NAMESPACE];

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

const DEFAULT_GRACE_SECONDS: i64 = 30;

pub fn delete(store: &Store, guard: &WriteGuard, request: &Request, content: &[u8]) -> ApiResult<WriteResponse> {
    delete_with(store, guard, request, options(request, content)?)
}

pub fn delete_all(
    store: &Store,
    guard: &WriteGuard,
    request: &Request,
    objects: &[Arc<Object>],
    content: &[u8],
) -> ApiResult<()> {
    let options = options(request, content)?;
    let remaining = objects.iter().filter(|object| request.collection.get(object.namespace(), object.name()).is_some());
    for (deleted, object) in remaining.enumerate() {
        let single = Request { name: Some(object.name().into()), ..request.clone() };
        delete_with(store, guard, &single, options.clone()).map_err(|mut error| {
            error.message = format!("{deleted} were deleted, and then for {:?}: {}", object.name(), error.message);
            error
        })?;
    }
    Ok(())
}

fn options(request: &Request, content: &[u8]) -> ApiResult<DeleteOptions> {
    let given = if content.is_empty() { json!({}) } else { body::decode(request, content)? };
    let (given, query): (DeleteOptions, _) =
        (serde_json::from_value(given).map_err(ApiError::bad_request)?, &request.query);
    Ok(DeleteOptions {
        dry_run: given.dry_run.filter(|stages| !stages.is_empty()).or(query.dry_run.clone().map(|stage| vec![stage])),
        grace_period_seconds: given.grace_period_seconds.or(query.grace_period_seconds),
        propagation_policy: given.propagation_policy.or(query.propagation_policy.clone()),
        ..given
    })
}

pub fn delete_with(
    store: &Store,
    guard: &WriteGuard,
    request: &Request,
    options: DeleteOptions,
) -> ApiResult<WriteResponse> {
    let (kind, name) = (request.kind(), request.name());
    let stored = request.collection.find(request.namespace(), name)?;
    let (old, expected) = (&stored.metadata, options.preconditions.unwrap_or_default());
    if [(expected.uid, &old.uid), (expected.resource_version, &old.resource_version)]
        .iter()
        .any(|(expected, actual)| expected.is_some() && expected != *actual)
    {
        return Err(ApiError::conflict(kind, name, "a precondition failed"));
    }
    if kind.is_namespace() && PERMANENT_NAMESPACES.contains(&name) {
        return Err(ApiError::new(StatusCode::FORBIDDEN, format!("the namespace {name:?} may not be deleted")));
    }

    let mut finalizers = old.finalizers.clone().unwrap_or_default();
    if let Some(policy) = options.propagation_policy {
        finalizers.retain(|finalizer| finalizer != FOREGROUND && finalizer != ORPHAN);
        match policy.as_str() {
            "Foreground" => finalizers.push(FOREGROUND.into()),
            "Orphan" => finalizers.push(ORPHAN.into()),
            "Background" => {}
            _ => return Err(ApiError::bad_request("propagationPolicy must be Foreground, Background or Orphan")),
        }
    }
    let mut object = stored.value();
    let default_grace = object["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(DEFAULT_GRACE_SECONDS);
    let grace = if kind.is_core(PODS) { options.grace_period_seconds.unwrap_or(default_grace).max(0) } else { 0 };
    if old.deletion_grace_period_seconds.is_none_or(|earlier| grace < earlier) {
        object["metadata"]["deletionTimestamp"] = timestamp(grace);
        object["metadata"]["deletionGracePeriodSeconds"] = grace.into();
    }
    if old.finalizers.is_some() || !finalizers.is_empty() {
        object["metadata"]["finalizers"] = finalizers.into();
    }
    if kind.is_namespace() {
        object["status"]["phase"] = "Terminating".into();
    }

    let is_removable = is_removable(kind, &object);
    if options.dry_run.is_some() || (!is_removable && object == stored.value()) {
        return Ok(object.to_string().into());
    }
    let last = store.commit(guard, request.caller, object, is_removable)?;
    store.request_gc();
    Ok(last.json.to_string().into())
}

/// Whether the object has been deleted and has no finalizer or grace period left. A namespace never is: the garbage
/// collector removes it once it is empty.
pub fn is_removable(kind: &Kind, object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["deletionGracePeriodSeconds"] == 0
        && metadata["finalizers"].as_array().is_none_or(Vec::is_empty)
        && !kind.is_namespace()
}
