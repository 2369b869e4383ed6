//! A plugin that the operator installs, and what it may touch.

use std::{collections::BTreeMap, fmt, time::Duration};

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries,
    config::rules,
    quantity,
    status::{Status, has_conditions},
};

/// An annotation. With each new value the source is read again, and `status.annotations` then has that value too.
pub const RELOAD: &str = "ebb.dev/reload";

/// A component, its configuration and its grants.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "ebb.dev", version = "v1alpha1", kind = "Plugin", status = "PluginStatus")]
#[kube(
    doc = "A WebAssembly plugin. A policy has the class NAME.autoscaling.ebb.dev, and an ingress plugin NAME.ingress.networking.knative.dev."
)]
#[kube(
    printcolumn = r#"{"name":"Kind","type":"string","jsonPath":".status.kind"}"#,
    printcolumn = r#"{"name":"Source","type":"string","jsonPath":".status.source"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default, rename_all = "camelCase")]
pub struct PluginSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<Source>,
    /// The component must have this digest, as `ebb plugin inspect` prints it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// Given to the plugin. For a policy, these are the defaults of its parameters.
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub configuration: Entries,
    #[serde(skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    /// The objects that it may use. The controller's service account needs the same rights.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub grants: Vec<Grant>,
    /// Where a policy's queries may go.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub metric_endpoints: Vec<MetricEndpoint>,
}

/// One of image, configMap and file. With no source, this is the bundled plugin of the same name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Source {
    /// An OCI artifact, as `ebb plugin push` makes it. A tag is followed, within a minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Secrets in knative-serving, for the image.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<SecretName>,
    /// An entry of `binaryData`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<MapEntry>,
    /// A full path, for `ebb up` only. It is loaded again when it changes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.config_map {
            Some(entry) => write!(formatter, "configmap/{}", entry.name),
            None => formatter.write_str(self.image.as_ref().or(self.file.as_ref()).map_or("", String::as_str)),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SecretName {
    pub name: String,
}

/// An entry of an object in knative-serving.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MapEntry {
    pub name: String,
    pub key: String,
}

/// What one call may use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Limits {
    /// From 1Mi to 1Gi. The default is 64Mi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<String>,
    /// Processor time, at most 5s. The default is 100ms for a policy, and 1s otherwise.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

/// A value out of range counts as unset.
impl Limits {
    pub fn memory_bytes(&self) -> Option<usize> {
        let bytes = quantity::whole(quantity::nanos(self.memory.as_ref()?)?);
        bytes.try_into().ok().filter(|bytes| (1 << 20..=1 << 30).contains(bytes))
    }

    pub fn time(&self) -> Option<Duration> {
        rules::DURATION.parse(self.time.as_ref()?).filter(|time| *time <= Duration::from_secs(5))
    }

    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// A server with Prometheus' query API.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricEndpoint {
    /// What a query calls it.
    pub name: String,
    /// What comes before /api/v1/query.
    pub url: String,
    /// The namespaces whose revisions may ask it; with none, all. They can then read any of its series.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    /// How often each query is sent. The default is 5s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval: Option<String>,
    /// A bearer token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token_secret: Option<MapEntry>,
    /// Sent with each query, such as X-Scope-OrgID. Whoever can read the Plugin sees them.
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    pub headers: Entries,
    /// Headers whose values are in Secrets.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_headers: BTreeMap<String, MapEntry>,
}

impl MetricEndpoint {
    pub fn interval(&self) -> Duration {
        self.interval.as_deref().and_then(|text| rules::DURATION.parse(text)).unwrap_or(Duration::from_secs(5))
    }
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
    /// `autoscaler`, `ingress` or `build`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// What the component exports, with its version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interface: Option<String>,
    /// spec.source in a word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Of the component in use. After a broken update, that is the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub digest: Option<String>,
    /// The entries of config-plugin-keys whose keys have signed the component in use.
    #[serde(default, rename = "signedBy", skip_serializing_if = "Vec::is_empty")]
    pub signed_by: Vec<String>,
    /// The signed artifact that was last in use, by its digest. A new controller loads it if the source is refused.
    #[serde(rename = "signedImage", skip_serializing_if = "Option::is_none")]
    pub signed_image: Option<String>,
}

has_conditions!(Plugin, PluginStatus);
