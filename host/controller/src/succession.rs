//! Taking over from Knative: waiting until its controller has stopped, and adopting what it made.

use ebb_kube::Cache;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    cluster::Cluster,
    write::{MANAGER, Namespaced},
};

/// Knative's programs, as `managedFields` names them.
const MANAGERS: [&str; 2] = ["controller", "autoscaler-hpa"];

/// Nothing would remove these any more.
const FINALIZERS: [&str; 2] = ["domainmappings.serving.knative.dev", "ingresses.networking.internal.knative.dev"];

impl Cluster {
    /// Runs `work` whenever Knative does not, for ever.
    pub async fn without_knative(&self, work: impl AsyncFn()) {
        loop {
            if self.has_knative() {
                tracing::error!("not reconciling while Knative runs; `ebb doctor` names its pods");
            }
            self.until_knative(false).await;
            tokio::select! {
                () = work() => return,
                () = self.until_knative(true) => {}
            }
        }
    }

    fn has_knative(&self) -> bool {
        self.knatives_pods.all().iter().any(|pod| !pod.has_ended())
    }

    async fn until_knative(&self, is_running: bool) {
        let mut changes = self.knatives_pods.changes();
        while self.has_knative() != is_running && changes.changed().await.is_ok() {}
    }

    /// Makes the fields that Knative wrote ebb's own, so that applying removes those which ebb does not want.
    pub async fn adopt<K: Namespaced>(&self, cache: &Cache<K>, child: &K) -> kube::Result<()> {
        // The cache leaves out who wrote what.
        let child = self.api(child).get(&child.name_any()).await?;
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
        let metadata = json!({"resourceVersion": child.resource_version(), "managedFields": entries, "finalizers": others(&child)});
        self.patch(cache, &child, json!({"metadata": metadata})).await.map(drop)
    }

    pub async fn drop_knatives_finalizers<K: Namespaced>(&self, cache: &Cache<K>, object: &K) -> kube::Result<()> {
        if others(object).len() < object.finalizers().len() {
            let metadata = json!({"resourceVersion": object.resource_version(), "finalizers": others(object)});
            self.patch(cache, object, json!({"metadata": metadata})).await?;
        }
        Ok(())
    }
}

fn others(object: &impl Namespaced) -> Vec<&String> {
    object.finalizers().iter().filter(|name| !FINALIZERS.contains(&name.as_str())).collect()
}
