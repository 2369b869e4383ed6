//! A domain of the user's own, and the claim that gives it to one namespace.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    serving::Address,
    status::{Status, has_conditions},
    v1alpha1,
};

pub const DOMAIN_CLAIMED: &str = "DomainClaimed";
pub const REFERENCE_RESOLVED: &str = "ReferenceResolved";

/// What answers at the domain that is this object's name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "serving.knative.dev", version = "v1beta1", kind = "DomainMapping", namespaced)]
#[kube(doc = "Serves a Service or a Route at a domain of your own.", status = "DomainMappingStatus")]
#[kube(shortname = "dm", category = "all", category = "knative", category = "serving", derive = "PartialEq")]
#[kube(
    printcolumn = r#"{"name":"URL","type":"string","jsonPath":".status.url"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default)]
pub struct DomainMappingSpec {
    /// A Service or Route of serving.knative.dev/v1, or a core Service with port 80, in this namespace.
    #[serde(rename = "ref")]
    pub target: Target,
    /// A certificate of your own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tls: Option<OwnCertificate>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Target {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
}

pub enum TargetKind {
    /// Also a Knative Service, whose Route has its name.
    Route,
    CoreService,
}

impl Target {
    pub fn kind(&self) -> Option<TargetKind> {
        match (self.api_version.as_str(), self.kind.as_str()) {
            (v1alpha1::STORED_API_VERSION | v1alpha1::API_VERSION, "Service" | "Route") => Some(TargetKind::Route),
            ("v1", "Service") => Some(TargetKind::CoreService),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnCertificate {
    /// A Secret of type `kubernetes.io/tls` in this namespace.
    pub secret_name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DomainMappingStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<Address>,
}

has_conditions!(DomainMapping, DomainMappingStatus);

/// Who may use the domain that is this object's name.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "networking.internal.knative.dev", version = "v1alpha1", kind = "ClusterDomainClaim")]
#[kube(doc = "Gives a domain to one namespace.", shortname = "cdc", category = "knative-internal")]
#[kube(category = "networking", printcolumn = r#"{"name":"Namespace","type":"string","jsonPath":".spec.namespace"}"#)]
pub struct ClusterDomainClaimSpec {
    pub namespace: String,
}
