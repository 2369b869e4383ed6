//! Has a Plugin's source read again, since a new file or a new push changes nothing in the Plugin itself.

use ebb_api::plugin::RELOAD;
use kube::{
    Api, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
};
use serde_json::json;

/// Not the manager of the manifests, which would remove the annotation at the next apply.
const MANAGER: &str = "ebb-reload";

/// Whether the Plugin's status may be about other bytes than its source holds now.
pub fn is_needed(before: Option<&DynamicObject>, after: &DynamicObject) -> bool {
    let spec = &after.data["spec"];
    let source = &spec["source"];
    let is_pinned = spec["digest"].is_string() || source["image"].as_str().is_some_and(|image| image.contains('@'));
    let mut conditions = after.data["status"]["conditions"].as_array().into_iter().flatten();
    let is_ready = conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    let has_new_spec = before.is_none_or(|before| before.metadata.generation != after.metadata.generation);
    // A new spec is read anyway, but its ConfigMap may come later among the manifests.
    source["configMap"].is_object() || (source.is_object() && !has_new_spec && !(is_pinned && is_ready))
}

pub async fn request(api: &Api<DynamicObject>, name: &str) -> kube::Result<()> {
    // No earlier request can have had this value.
    let patch = json!({"metadata": {"annotations": {RELOAD: api.get(name).await?.resource_version()}}});
    let options = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    api.patch(name, &options, &Patch::Merge(patch)).await.map(drop)
}

pub fn is_pending(plugin: &DynamicObject) -> bool {
    plugin
        .annotations()
        .get(RELOAD)
        .is_some_and(|requested| plugin.data["status"]["annotations"][RELOAD] != **requested)
}
