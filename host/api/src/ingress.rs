//! The KIngress: the hosts that a Route asks the network layer to deliver.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries, keys, names,
    status::{Status, reported},
};

pub const LOAD_BALANCER_READY: &str = "LoadBalancerReady";
pub const NETWORK_CONFIGURED: &str = "NetworkConfigured";

/// The class under which the proxy takes public traffic itself.
pub const EBB_CLASS: &str = "ebb.ingress.networking.knative.dev";

/// The one backend of every rule. Gateways deliver to the proxy, which picks the revision.
pub const BACKEND: &str = "ebb-gateway";

/// The annotation that holds a list of [`Traffic`]. It is outside the spec so that a rollout disturbs no gateway.
pub const TRAFFIC: &str = "ebb.dev/traffic";

/// The hosts to serve.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "networking.internal.knative.dev", version = "v1alpha1", kind = "Ingress", namespaced)]
#[kube(doc = "The hosts of one Route, for the network layer.", status = "IngressStatus", plural = "ingresses")]
#[kube(shortname = "kingress", shortname = "king", derive = "Default", derive = "PartialEq")]
#[kube(category = "knative-internal", category = "networking")]
#[kube(
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default)]
pub struct IngressSpec {
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rule {
    pub hosts: Vec<String>,
    pub visibility: Visibility,
    pub http: Paths,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Visibility {
    #[default]
    #[serde(rename = "ExternalIP")]
    Public,
    ClusterLocal,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Paths {
    pub paths: Vec<HttpPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HttpPath {
    pub splits: Vec<Backend>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Backend {
    pub service_namespace: String,
    pub service_name: String,
    pub service_port: IntOrString,
    pub percent: i32,
    #[serde(skip_serializing_if = "Entries::is_empty")]
    pub append_headers: Entries,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct IngressStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub public_load_balancer: Option<LoadBalancer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_load_balancer: Option<LoadBalancer>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct LoadBalancer {
    pub ingress: Vec<LoadBalancerAddress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct LoadBalancerAddress {
    /// The gateway's name inside the cluster.
    pub domain_internal: String,
}

reported!(Ingress, IngressStatus);

/// The revisions that answer for some hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub hosts: Vec<String>,
    pub splits: Vec<Split>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Split {
    pub revision: String,
    pub percent: u8,
}

impl Ingress {
    pub fn class(&self) -> &str {
        keys::INGRESS_CLASS.get(self.annotations()).unwrap_or_default()
    }

    pub fn traffic(&self) -> serde_json::Result<Vec<Traffic>> {
        serde_json::from_str(self.annotations().get(TRAFFIC).map_or("[]", String::as_str))
    }

    /// Differs between any two versions that a proxy would serve differently.
    pub fn fingerprint(&self) -> String {
        let (metadata, traffic) = (&self.metadata, self.annotations().get(TRAFFIC));
        let parts = serde_json::json!([metadata.uid, metadata.generation, self.class(), traffic]);
        names::hash(parts.to_string())
    }
}
