use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::status::{Status, has_conditions};

pub const ALL_TRAFFIC_ASSIGNED: &str = "AllTrafficAssigned";
pub const CERTIFICATE_PROVISIONED: &str = "CertificateProvisioned";
pub const INGRESS_READY: &str = "IngressReady";
/// Present, and False, while a Route is private only because it has no public domain.
pub const PUBLIC: &str = "Public";

/// How to divide traffic.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "serving.knative.dev", version = "v1", kind = "Route", namespaced, status = "RouteStatus")]
#[kube(doc = "A URL, and the Revisions that answer at it.")]
#[kube(shortname = "rt", derive = "Default", derive = "PartialEq")]
#[kube(category = "all", category = "knative", category = "serving")]
#[kube(
    printcolumn = r#"{"name":"URL","type":"string","jsonPath":".status.url"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default)]
pub struct RouteSpec {
    /// The percents must add up to 100.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<TrafficTarget>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrafficTarget {
    /// Gives this target a URL of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tag: Option<String>,
    /// A fixed Revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revision_name: Option<String>,
    /// A Configuration whose latest ready Revision is the target. Not for a Service, which implies its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub configuration_name: Option<String>,
    /// Whether the target moves to each new Revision. True exactly when there is no revisionName.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_revision: Option<bool>,
    /// This target's share of the requests to the main URL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub percent: Option<i64>,
    /// The URL of the tag. Only in a status.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
}

/// Go clients write an empty string for a field that is not set.
impl TrafficTarget {
    pub fn tag(&self) -> Option<&str> {
        self.tag.as_deref().filter(|tag| !tag.is_empty())
    }

    pub fn revision(&self) -> Option<&str> {
        self.revision_name.as_deref().filter(|name| !name.is_empty())
    }

    pub fn configuration(&self) -> Option<&str> {
        self.configuration_name.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RouteStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub routing: Routing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Routing {
    /// Where clients reach the app.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Where pods in the cluster reach the app.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
    /// The targets in force, each resolved to a Revision.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<TrafficTarget>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Address {
    pub url: String,
    /// The audience of the token that a request needs. Knative Eventing's senders read it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

impl Address {
    /// For requests that end at `route`.
    pub fn new(url: String, route: Option<&Route>) -> Self {
        let annotations = route.and_then(|route| route.metadata.annotations.as_ref());
        let audience = annotations.and_then(|annotations| annotations.get(crate::keys::JWT_AUDIENCE));
        Self { url, audience: audience.map(|audience| audience.trim().into()) }
    }
}

has_conditions!(Route, RouteStatus);
