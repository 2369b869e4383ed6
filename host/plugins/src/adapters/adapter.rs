//! One build adapter, with the operator's settings for it.

use ebb_api::{Entries, build::Build, plugin::PluginSpec};
use ebb_kube::dynamic::KindName;
use ebb_sandbox::build::{self, Fault, ObjectName, Progress, Request};
use kube::api::DynamicObject;

use super::objects::confine;
use crate::{calls::Callee, lazy::LazyCode};

pub const MAX_OBJECTS: usize = 16;

/// Why an adapter has planned no objects.
#[derive(Clone, Debug)]
pub enum PlanError {
    /// The key of each fault is a path in the build.
    Invalid(Vec<Fault>),
    Failed(String),
}

pub struct Adapter {
    pub name: String,
    is_third_party: bool,
    configuration: Entries,
    code: LazyCode<Code>,
}

pub(super) struct Code {
    plugin: build::Adapter,
    kinds: Vec<KindName>,
}

impl Code {
    /// Blocks.
    pub fn new(plugin: build::Adapter) -> Result<Self, ebb_sandbox::Error> {
        let kinds = plugin.kinds()?.into_iter().map(|kind| (kind.api_version, kind.kind)).collect();
        Ok(Self { plugin, kinds })
    }
}

impl Adapter {
    pub(super) fn new(name: &str, spec: &PluginSpec, code: LazyCode<Code>) -> Self {
        Self {
            name: name.into(),
            is_third_party: spec.source.is_some(),
            configuration: spec.configuration.clone(),
            code,
        }
    }

    pub fn callee(&self) -> Callee {
        Callee { name: self.name.clone(), is_third_party: self.is_third_party }
    }

    pub fn request(&self, namespace: &str, name: &str, build: &Build, image: &str) -> Request {
        Request {
            name: ObjectName { namespace: namespace.into(), name: name.into() },
            build: serde_json::json!(build).to_string(),
            image: image.into(),
            configuration: self.configuration.clone().into_iter().collect(),
        }
    }

    /// Empty if the adapter takes any kind. Blocks.
    pub(super) fn kinds(&self) -> Result<&[KindName], String> {
        Ok(&self.code()?.kinds)
    }

    /// Each object is in the request's namespace, and has the build's label. Blocks.
    pub fn plan(&self, request: &Request) -> Result<Vec<DynamicObject>, PlanError> {
        let failed = |cause: String| PlanError::Failed(self.failed(cause));
        let answer = self.code().map_err(PlanError::Failed)?.plugin.plan(request);
        let objects = answer.map_err(|error| failed(error.to_string()))?.map_err(PlanError::Invalid)?;
        if !(1..=MAX_OBJECTS).contains(&objects.len()) {
            return Err(failed(format!("it must plan from 1 to {MAX_OBJECTS} objects, not {}", objects.len())));
        }
        objects.iter().map(|object| confine(object, request).map_err(failed)).collect()
    }

    /// Blocks.
    pub fn observe(&self, request: &Request, observed: &[String]) -> Result<Progress, String> {
        self.code()?.plugin.observe(request, observed).map_err(|error| self.failed(error))
    }

    fn code(&self) -> Result<&Code, String> {
        self.code.get().map_err(|error| self.failed(error))
    }

    fn failed(&self, cause: impl std::fmt::Display) -> String {
        format!("the build adapter {} failed: {cause}", self.name)
    }
}
