//! Recognises, at admission, an object that comes from a backup.

use ebb_api::{keys, serving::RoutingState};
use json_patch::Patch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    Resource, ResourceExt,
    core::{DynamicObject, admission::AdmissionRequest},
};
use serde_json::json;

use crate::write::is_labelled_for;

/// On an object that has existed before. A Revision has its routing state of that time as the value.
pub const RESTORED: &str = "ebb.dev/restored";

/// The reason of a Configuration that waits for the rest of a backup.
pub const AWAITING_RESTORE: &str = "AwaitingRestore";

pub fn is_restored(object: &impl Resource) -> bool {
    object.annotations().contains_key(RESTORED)
}

/// Whether no Route used a Revision when the backup was made.
pub fn was_in_reserve(revision: &impl Resource) -> bool {
    revision.annotations().get(RESTORED).is_some_and(|state| state == RoutingState::Reserve.label())
}

/// The value for [`RESTORED`].
pub fn mark_for(object: &impl Resource) -> &str {
    object.labels().get(keys::ROUTING_STATE).map_or("true", String::as_str)
}

/// Adds to the defaults. Kubernetes would delete an object that names its owner by the uid in the backup.
pub fn amend(request: &AdmissionRequest<DynamicObject>, mut patch: Patch) -> Patch {
    let is_concerned = matches!(&*request.kind.kind, "Service" | "Configuration" | "Revision" | "Route");
    let Some(object) = request.object.as_ref().filter(|_| is_concerned) else { return patch };
    let is_parent = |owner: &OwnerReference| {
        owner.api_version.starts_with("serving.knative.dev/") && is_labelled_for(object, &owner.kind, &owner.name)
    };
    let (mut owners, mut operations) = (object.owner_references().to_vec(), Vec::new());
    // Only ebb writes these, so such an object has existed before.
    let has_existed = object.annotations().contains_key(keys::CREATOR)
        || (request.kind.kind == "Configuration"
            && owners.is_empty()
            && object.labels().contains_key(keys::SERVICE_UID));
    match &request.old_object {
        None if has_existed => {
            let path = format!("/metadata/annotations/{}", RESTORED.replace('/', "~1"));
            operations.push(json!({"op": "add", "path": path, "value": mark_for(object)}));
            owners.retain(|owner| !is_parent(owner));
        }
        None => {}
        // The backup is applied over an object that exists.
        Some(old) if owners.iter().any(|owner| is_parent(owner) && !old.owner_references().contains(owner)) => {
            let present = Vec::from_iter(old.owner_references().iter().filter(|owner| is_parent(owner)).cloned());
            if !present.is_empty() || is_restored(old) {
                owners.retain(|owner| !is_parent(owner));
                owners.extend(present);
            }
        }
        Some(_) => {}
    }
    if owners != object.owner_references() {
        operations.push(json!({"op": "add", "path": "/metadata/ownerReferences", "value": owners}));
    }
    patch.0.extend(operations.into_iter().filter_map(|operation| serde_json::from_value(operation).ok()));
    patch
}
