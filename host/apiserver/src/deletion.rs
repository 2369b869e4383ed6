//! Deleting an object: at once, or by marking it until its finalizers and its grace period are done.

use std::sync::Arc;

use http::StatusCode;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::DeleteOptions;
use serde_json::{Value, json};

use crate::{
    Shared, body,
    catalog::{Kind, PODS},
    failure::{Failure, Outcome},
    request::Request,
    store::{Object, Turn},
    write::{LASTING_NAMESPACES, Written, timestamp},
};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

const DEFAULT_GRACE_SECONDS: i64 = 30;

pub fn delete(shared: &Shared, turn: &Turn, request: &Request, content: &[u8]) -> Outcome<Written> {
    delete_with(shared, turn, request, options(request, content)?)
}

pub fn delete_all(shared: &Shared, turn: &Turn, request: &Request, all: &[Arc<Object>], content: &[u8]) -> Outcome<()> {
    let options = options(request, content)?;
    let left = all.iter().filter(|object| request.shelf.get(object.namespace(), object.name()).is_some());
    for (deleted, object) in left.enumerate() {
        let one = Request { name: Some(object.name().into()), ..request.clone() };
        delete_with(shared, turn, &one, options.clone()).map_err(|mut failure| {
            failure.message = format!("{deleted} were deleted, and then for {:?}: {}", object.name(), failure.message);
            failure
        })?;
    }
    Ok(())
}

fn options(request: &Request, content: &[u8]) -> Outcome<DeleteOptions> {
    let given = if content.is_empty() { json!({}) } else { body::decode(request, content)? };
    let (given, query): (DeleteOptions, _) =
        (serde_json::from_value(given).map_err(Failure::bad_request)?, &request.query);
    Ok(DeleteOptions {
        dry_run: given.dry_run.filter(|stages| !stages.is_empty()).or(query.dry_run.clone().map(|stage| vec![stage])),
        grace_period_seconds: given.grace_period_seconds.or(query.grace_period_seconds),
        propagation_policy: given.propagation_policy.or(query.propagation_policy.clone()),
        ..given
    })
}

pub fn delete_with(shared: &Shared, turn: &Turn, request: &Request, options: DeleteOptions) -> Outcome<Written> {
    let (kind, name) = (&request.shelf.kind, request.name());
    let stored = request.shelf.find(request.namespace(), name)?;
    let (old, expected) = (&stored.metadata, options.preconditions.unwrap_or_default());
    if [(expected.uid, &old.uid), (expected.resource_version, &old.resource_version)]
        .iter()
        .any(|(expected, actual)| expected.is_some() && expected != *actual)
    {
        return Err(Failure::conflict(kind, name, "a precondition failed"));
    }
    if kind.is_namespace() && LASTING_NAMESPACES.contains(&name) {
        return Err(Failure::new(StatusCode::FORBIDDEN, format!("the namespace {name:?} may not be deleted")));
    }

    let mut finalizers = old.finalizers.clone().unwrap_or_default();
    if let Some(policy) = options.propagation_policy {
        finalizers.retain(|finalizer| finalizer != FOREGROUND && finalizer != ORPHAN);
        match policy.as_str() {
            "Foreground" => finalizers.push(FOREGROUND.into()),
            "Orphan" => finalizers.push(ORPHAN.into()),
            "Background" => {}
            _ => return Err(Failure::bad_request("propagationPolicy must be Foreground, Background or Orphan")),
        }
    }
    let mut object = stored.value();
    let usual = object["spec"]["terminationGracePeriodSeconds"].as_i64().unwrap_or(DEFAULT_GRACE_SECONDS);
    let grace = if kind.is_core(PODS) { options.grace_period_seconds.unwrap_or(usual).max(0) } else { 0 };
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

    let is_spent = is_spent(kind, &object);
    if options.dry_run.is_some() || (!is_spent && object == stored.value()) {
        return Ok(object.to_string().into());
    }
    let last = shared.store.commit(turn, request.caller, object, is_spent)?;
    shared.untidy.notify_one();
    Ok(last.json.to_string().into())
}

/// Whether it has been deleted, and nothing holds it. The janitor removes a namespace, once that is empty.
pub fn is_spent(kind: &Kind, object: &Value) -> bool {
    let metadata = &object["metadata"];
    metadata["deletionGracePeriodSeconds"] == 0
        && metadata["finalizers"].as_array().is_none_or(Vec::is_empty)
        && !kind.is_namespace()
}
