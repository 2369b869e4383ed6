//! The fields `build` and `buildRef`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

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
