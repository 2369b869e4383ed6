//! The build of a Service or a Configuration, and how it reaches a Revision.

use std::collections::BTreeSet;

use kube::ResourceExt;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Entries, names,
    serving::{Configuration, Revision, RevisionTemplate, Service},
};

pub const BUILD_SUCCEEDED: &str = "BuildSucceeded";
/// The reason of a Revision whose build has not ended.
pub const BUILDING: &str = "Building";

/// A label on a build's objects and pods, with the build's name. On a Revision, the annotation with its [`Order`].
pub const BUILD: &str = "ebb.dev/build";
/// On a Service or a template: each new value runs the build again.
pub const REBUILD: &str = "ebb.dev/rebuild";
/// On a Service or a Configuration, from admission: the [`Kinds`] that whoever changed the build may create.
pub const KINDS: &str = "ebb.dev/build-kinds";
/// In a Revision's status: the selector of the pods whose logs are its build's.
pub const PODS: &str = "ebb.dev/build-pods";

/// Each an `apiVersion` and a `kind`.
pub type Kinds = BTreeSet<(String, String)>;

/// An object with `apiVersion`, `kind` and `spec`, which an adapter turns into a run of some build system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Build(pub serde_json::Map<String, Value>);

impl JsonSchema for Build {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Build".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

impl Build {
    /// Both parts are empty for the inline form.
    pub fn kind(&self) -> (String, String) {
        ["apiVersion", "kind"].map(|field| self.0.get(field).and_then(Value::as_str).unwrap_or_default().into()).into()
    }
}

/// An object in the Revision's namespace that somebody else has made.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

/// All that tells one run of a build from another.
#[derive(PartialEq, Serialize)]
pub struct Inputs<'a> {
    pub build: &'a Build,
    pub image: &'a str,
    pub rebuild: Option<String>,
}

impl<'a> Inputs<'a> {
    fn of(build: Option<&'a Build>, template: &'a RevisionTemplate, outer: &Entries) -> Option<Self> {
        let serving = template.spec.pod.containers.get(template.spec.serving_index());
        let inner = template.metadata.as_ref().and_then(|metadata| metadata.annotations.as_ref()?.get(REBUILD));
        Some(Self {
            build: build?,
            image: serving.and_then(|container| container.image.as_deref()).unwrap_or_default(),
            rebuild: inner.into_iter().chain(outer.get(REBUILD)).cloned().reduce(|one, other| one + " " + &other),
        })
    }
}

impl Service {
    pub fn build_inputs(&self) -> Option<Inputs<'_>> {
        Inputs::of(self.spec.build.as_ref(), &self.spec.template, self.annotations())
    }
}

impl Configuration {
    pub fn build_inputs(&self) -> Option<Inputs<'_>> {
        Inputs::of(self.spec.build.as_ref(), &self.spec.template, &Entries::new())
    }
}

/// The build that a Revision waits for. Only the controller may write it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Order {
    /// The same for all Revisions that share the build.
    pub name: String,
    pub build: Build,
    pub image: String,
    pub kinds: Kinds,
}

impl Order {
    pub fn placed_by(configuration: &Configuration) -> Option<Self> {
        let inputs = configuration.build_inputs()?;
        let hash = names::hash(json!([configuration.uid(), inputs]).to_string());
        Some(Self {
            name: names::child(&configuration.name_any(), &format!("-build-{hash:.8}")),
            build: inputs.build.clone(),
            image: inputs.image.into(),
            kinds: kinds(configuration.annotations()),
        })
    }

    pub fn of(revision: &Revision) -> Option<Self> {
        serde_json::from_str(revision.annotations().get(BUILD)?).ok()
    }
}

/// What [`KINDS`] says.
pub fn kinds(annotations: &Entries) -> Kinds {
    annotations.get(KINDS).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}
