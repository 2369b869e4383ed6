//! Owner references, and the labels that name an owner when the reference is missing.

use ebb_api::{
    Entries,
    keys::{self, APPLIED},
    wasm::runner,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt, api::ObjectMeta};

use crate::Kind;

/// The metadata of a child that `owner` controls.
pub fn child_of(owner: &impl Kind, name: &str, labels: Entries, mut annotations: Entries) -> ObjectMeta {
    annotations.retain(|key, _| key != keys::LAST_APPLIED && key != APPLIED);
    let reference = owner.controller_owner_ref(&()).map(|mut reference| {
        reference.block_owner_deletion = Some(true);
        vec![reference]
    });
    ObjectMeta {
        name: Some(name.into()),
        namespace: owner.namespace(),
        labels: Some(labels),
        annotations: Some(annotations),
        owner_references: reference,
        ..ObjectMeta::default()
    }
}

pub fn is_child(child: &impl kube::Resource, owner: &impl Kind) -> bool {
    child.owner_references().iter().any(|reference| Some(&reference.uid) == owner.meta().uid.as_ref())
}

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
        "Deployment" => return name == runner::NAME && runner::is_labelled(child.labels()),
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
pub(crate) fn adopter<'a, K: Kind>(found: &K, wanted: &'a K) -> Option<&'a OwnerReference> {
    let owner = wanted.owner_references().first();
    owner.filter(|owner| is_orphan(found) && is_labelled_for(found, &owner.kind, &owner.name))
}
