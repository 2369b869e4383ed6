//! Migration from Knative: waiting until its controller has stopped, and adopting what it made.

use ebb_api::pod::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::json;

use crate::{Cache, CachedApi, Kind, apply::MANAGER};

/// Knative's programs, as `managedFields` names them.
const MANAGERS: [&str; 2] = ["controller", "autoscaler-hpa"];

/// Nothing would remove these any more.
const FINALIZERS: [&str; 2] = ["domainmappings.serving.knative.dev", "ingresses.networking.internal.knative.dev"];

/// `pods` are those of Knative's controllers.
pub fn is_running(pods: &Cache<Pod>) -> bool {
    pods.all().iter().any(|pod| !pod.has_ended())
}

/// Waits until [`is_running`] gives this answer.
pub async fn until_running_is(pods: &Cache<Pod>, expected: bool) {
    let mut changes = pods.changes();
    while is_running(pods) != expected && changes.changed().await.is_ok() {}
}

/// Makes the fields that Knative wrote ebb's own, so that applying removes those which ebb does not want.
pub(crate) async fn take_over<K: Kind>(objects: &CachedApi<K>, child: &K) -> kube::Result<()> {
    // The cache leaves out who wrote what.
    let child = objects.api(child).get(&child.name_any()).await?;
    let mut entries = child.managed_fields().to_vec();
    let is_of = |entry: &ManagedFieldsEntry, managers: &[&str]| {
        entry.subresource.is_none() && entry.manager.as_deref().is_some_and(|manager| managers.contains(&manager))
    };
    let is_adopted =
        entries.iter().any(|entry| is_of(entry, &[MANAGER]) && entry.operation.as_deref() == Some("Apply"));
    let Some(theirs) = entries.iter_mut().find(|entry| !is_adopted && is_of(entry, &MANAGERS)) else {
        return Ok(());
    };
    (theirs.manager, theirs.operation) = (Some(MANAGER.into()), Some("Apply".into()));
    // The count of pods is not applied, and has to stay.
    let spec = theirs.fields_v1.as_mut().and_then(|fields| fields.0.get_mut("f:spec")?.as_object_mut());
    spec.map(|spec| spec.remove("f:replicas"));
    let metadata = json!({"resourceVersion": child.resource_version(), "managedFields": entries, "finalizers": other_finalizers(&child)});
    objects.patch(&child, json!({"metadata": metadata})).await.map(drop)
}

pub async fn remove_finalizers<K: Kind>(objects: &CachedApi<K>, object: &K) -> kube::Result<()> {
    if other_finalizers(object).len() < object.finalizers().len() {
        let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": other_finalizers(object)});
        objects.patch(object, json!({"metadata": metadata})).await?;
    }
    Ok(())
}

fn other_finalizers(object: &impl Kind) -> Vec<&String> {
    object.finalizers().iter().filter(|name| !FINALIZERS.contains(&name.as_str())).collect()
}
