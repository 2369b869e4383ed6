//! A plugin that the operator installs, and what it may touch.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries,
    status::{Status, reported},
};

/// A component, its configuration and its grants.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "ebb.dev", version = "v1alpha1", kind = "Plugin", status = "PluginStatus")]
#[kube(doc = "A WebAssembly plugin. An ingress plugin serves the class NAME.ingress.networking.knative.dev.")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
pub struct PluginSpec {
    pub source: Source,
    /// Given to the plugin, which checks it.
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    pub configuration: Entries,
    /// The objects that it may use. The controller's service account needs the same rights.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<MapEntry>,
}

/// An entry of `binaryData` in a ConfigMap in knative-serving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MapEntry {
    pub name: String,
    pub key: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    pub api_version: String,
    pub kind: String,
    pub access: Access,
    /// With none, only that of the object that the plugin is called for. `*` stands for all, and for cluster scope.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

/// Read: see objects, or for Secrets, name one to be placed. Own: create, change and delete objects of its own, or for
/// Secrets, have copies placed. Extend: add fields to objects of others.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Access {
    Read,
    Own,
    Extend,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PluginStatus {
    #[serde(flatten)]
    pub common: Status,
    /// Of the component in use. After a broken update, that is the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
}

reported!(Plugin, PluginStatus);
