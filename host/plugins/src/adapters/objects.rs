//! The objects that an adapter plans.

use ebb_api::{build::BUILD, names};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::build::Request;
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};

/// Keeps an object in the build's namespace, and drops the status and the metadata that only the host may set.
pub fn confine(json: &str, request: &Request) -> Result<DynamicObject, String> {
    let mut object: DynamicObject =
        serde_json::from_str(json).map_err(|error| format!("an object is malformed: {error}"))?;
    let (ObjectMeta { name, namespace, labels, annotations, .. }, own) = (object.metadata, &request.name.namespace);
    if object.types.is_none() || !name.as_deref().is_some_and(names::is_host) {
        return Err("each object needs an apiVersion, a kind and a valid name".into());
    }
    if let Some(other) = namespace.filter(|namespace| namespace != own) {
        return Err(format!("it planned an object in the namespace {other:?}"));
    }
    object.metadata = ObjectMeta { name, namespace: Some(own.clone()), labels, annotations, ..ObjectMeta::default() };
    object.labels_mut().insert(BUILD.into(), request.name.name.clone());
    object.data.as_object_mut().map(|fields| fields.remove("status"));
    Ok(object)
}

pub fn kind_of(object: &DynamicObject) -> KindName {
    object.types.clone().map(|types| (types.api_version, types.kind)).unwrap_or_default()
}
