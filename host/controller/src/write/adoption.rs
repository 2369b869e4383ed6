//! Gives a child that has no owner, as after a restore from a backup, to the owner that its labels name.

use std::sync::Arc;

use anyhow::{Context, ensure};
use ebb_api::keys;
use ebb_kube::{Cache, Kind};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, OwnerReference};
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::GroupVersion,
};
use serde_json::{Value, json};

use super::{MANAGER, Namespaced};
use crate::cluster::Cluster;

/// The labels that hold the uid of an owner, or of an owner's owner.
pub const UID_LABELS: [&str; 4] =
    [keys::SERVICE_UID, keys::CONFIGURATION_UID, keys::REVISION_UID, keys::DOMAIN_MAPPING_UID];

/// Whether an object has the label that ebb gives to the children of this owner.
pub fn is_labelled_for(child: &impl Resource, kind: &str, name: &str) -> bool {
    let label = match kind {
        "Service" => keys::SERVICE,
        "Configuration" => keys::CONFIGURATION,
        "Route" => keys::ROUTE,
        "Revision" | "PodAutoscaler" => keys::REVISION,
        "DomainMapping" => return child.labels().contains_key(keys::DOMAIN_MAPPING_UID) && child.name_any() == name,
        _ => return false,
    };
    child.labels().get(label).is_some_and(|value| value == name)
}

/// Whether `owner` may adopt an object.
pub fn is_orphan_of<K: Kind>(child: &impl Resource, owner: &K) -> bool {
    is_orphan(child) && is_labelled_for(child, &K::kind(&()), &owner.name_any())
}

fn is_orphan(child: &impl Resource) -> bool {
    child.owner_references().is_empty() && child.meta().deletion_timestamp.is_none()
}

/// The owner of `wanted`, if it may adopt `found`.
pub(super) fn adopter<'a, K: Kind>(found: &K, wanted: &'a K) -> Option<&'a OwnerReference> {
    let owner = wanted.owner_references().first();
    owner.filter(|owner| is_orphan(found) && is_labelled_for(found, &owner.kind, &owner.name))
}

impl Cluster {
    /// Makes `owner` the owner of `orphan`, in one write with the other changes in `metadata`.
    pub async fn adopt_orphan<K: Namespaced>(
        &self,
        cache: &Cache<K>,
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
            Ok(self.patch(cache, orphan, json!({"metadata": metadata})).await?)
        };
        adopt.await.with_context(|| format!("cannot adopt the {} {:?}", K::kind(&()), orphan.name_any()))
    }

    /// Adopts a child that ebb applies. The tool that restored it owns its fields, and no apply could remove those.
    pub(super) async fn adopt_with_fields<K: Namespaced>(
        &self,
        cache: &Cache<K>,
        orphan: &K,
        owner: &OwnerReference,
    ) -> anyhow::Result<Arc<K>> {
        // The cache leaves out who wrote what.
        let whole = self.api(orphan).get(&orphan.name_any()).await?;
        let entries = taken_over(whole.managed_fields(), &K::api_version(&()));
        self.adopt_orphan(cache, orphan, owner, json!({"managedFields": entries})).await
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
