//! Gives a child that has no owner, as after a restore from a backup, to the owner that its labels name.

use std::sync::Arc;

use anyhow::{Context, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::GroupVersion,
};
use serde_json::{Value, json};

use crate::{CachedApi, Kind, apply::MANAGER};

impl<K: Kind> CachedApi<K> {
    /// Makes `owner` the owner of `orphan`, in one write with the other changes in `metadata`.
    pub async fn adopt_orphan(
        &self,
        orphan: &K,
        owner: &OwnerReference,
        mut metadata: Value,
    ) -> anyhow::Result<Arc<K>> {
        let adopt = async {
            // The cache may not show yet that the owner is being deleted, and has let go of its children on purpose.
            let kind = ApiResource::from_gvk(&owner.api_version.parse::<GroupVersion>()?.with_kind(&owner.kind));
            let namespace = orphan.namespace().unwrap_or_default();
            let api = Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &kind);
            let now = api.get(&owner.name).await?.metadata;
            ensure!(now.uid.as_ref() == Some(&owner.uid) && now.deletion_timestamp.is_none(), "its owner is going");

            metadata["ownerReferences"] = json!([owner]);
            metadata["resourceVersion"] = json!(orphan.resource_version());
            Ok(self.patch(orphan, json!({"metadata": metadata})).await?)
        };
        adopt.await.with_context(|| format!("cannot adopt the {} {:?}", K::kind(&()), orphan.name_any()))
    }

    /// Adopts a child that ebb applies. The tool that restored it owns its fields, and no apply could remove those.
    pub(crate) async fn adopt_with_fields(&self, orphan: &K, owner: &OwnerReference) -> anyhow::Result<Arc<K>> {
        // The cache leaves out who wrote what.
        let whole = self.api(orphan).get(&orphan.name_any()).await?;
        let entries = taken_over(whole.managed_fields(), &K::api_version(&()));
        self.adopt_orphan(orphan, owner, json!({"managedFields": entries})).await
    }
}

/// Gives ebb the whole spec but for the count of pods. Labels and annotations that ebb never applied belong to nobody.
fn taken_over(entries: &[ManagedFieldsEntry], api_version: &str) -> Vec<Value> {
    let (own, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.subresource.is_none());
    let mut fields = json!({"f:spec": {}});
    for entry in own.iter().filter(|entry| entry.api_version.as_deref() == Some(api_version)) {
        let is_ebbs = entry.manager.as_deref() == Some(MANAGER) && entry.operation.as_deref() == Some("Apply");
        let mut theirs = entry.fields_v1.as_ref().and_then(|fields| fields.0.as_object()).cloned().unwrap_or_default();
        theirs.retain(|name, _| is_ebbs || name == "f:spec");
        json_patch::merge(&mut fields, &theirs.into());
    }
    json_patch::merge(&mut fields, &json!({"f:spec": {"f:replicas": null}}));
    let ebbs = json!({
        "manager": MANAGER, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1", "fieldsV1": fields,
    });
    others.into_iter().map(|entry| json!(entry)).chain([ebbs]).collect()
}
