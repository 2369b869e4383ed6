//! Recognises an object that comes from a backup, and marks it.

use ebb_api::keys;
use ebb_kube::{
    owners::is_labelled_for,
    restore::{RESTORED, is_restored, mark_for},
};
use json_patch::Patch;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{
    ResourceExt,
    core::{DynamicObject, admission::AdmissionRequest},
};
use serde_json::json;

/// Adds to the defaults. Kubernetes would delete an object that names its owner by the uid in the backup.
pub fn mark_restored(request: &AdmissionRequest<DynamicObject>, mut patch: Patch) -> Patch {
    let is_serving_kind = matches!(&*request.kind.kind, "Service" | "Configuration" | "Revision" | "Route");
    let Some(object) = request.object.as_ref().filter(|_| is_serving_kind) else { return patch };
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
