//! Asks an adapter for a build's objects, and checks them.

use ebb_api::{build::BUILD, names};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::build::{Fault, Request};
use kube::{
    ResourceExt,
    api::{DynamicObject, ObjectMeta},
};

use super::Adapter;

pub const MAX_OBJECTS: usize = 16;

#[derive(Clone, Debug)]
pub enum Unplanned {
    /// By their paths in the build.
    Invalid(Vec<Fault>),
    Failed(String),
}

impl Adapter {
    /// Each object is in the request's namespace, and has the build's label. It blocks.
    pub fn plan(&self, request: &Request) -> Result<Vec<DynamicObject>, Unplanned> {
        let failed = |cause: String| Unplanned::Failed(self.failed(cause));
        let answer = self.code().map_err(Unplanned::Failed)?.plugin.plan(request);
        let objects = answer.map_err(|error| failed(error.to_string()))?.map_err(Unplanned::Invalid)?;
        if !(1..=MAX_OBJECTS).contains(&objects.len()) {
            return Err(failed(format!("it must plan from 1 to {MAX_OBJECTS} objects, not {}", objects.len())));
        }
        objects.iter().map(|object| confine(object, request).map_err(failed)).collect()
    }
}

fn confine(json: &str, request: &Request) -> Result<DynamicObject, String> {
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
