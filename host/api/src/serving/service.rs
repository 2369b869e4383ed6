use kube::{CustomResource, api::ObjectMeta};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{LatestRevisions, RevisionTemplate, Routing, TrafficTarget};
use crate::{
    build::Build,
    status::{Status, has_conditions},
    v1alpha1::MANUAL,
};

pub const CONFIGURATIONS_READY: &str = "ConfigurationsReady";
pub const ROUTES_READY: &str = "RoutesReady";

/// What to run, and how to divide traffic among its revisions.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "serving.knative.dev", version = "v1", kind = "Service", namespaced, status = "ServiceStatus")]
#[kube(doc = "An app with a URL. It owns a Configuration and a Route of the same name.")]
#[kube(shortname = "kservice", shortname = "ksvc", derive = "Default", derive = "PartialEq")]
#[kube(category = "all", category = "knative", category = "serving")]
#[kube(
    printcolumn = r#"{"name":"URL","type":"string","jsonPath":".status.url"}"#,
    printcolumn = r#"{"name":"LatestCreated","type":"string","jsonPath":".status.latestCreatedRevisionName"}"#,
    printcolumn = r#"{"name":"LatestReady","type":"string","jsonPath":".status.latestReadyRevisionName"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default)]
pub struct ServiceSpec {
    /// Makes the image before a Revision starts: an object with apiVersion, kind and spec, for a build adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Each change to this makes a Revision.
    pub template: RevisionTemplate,
    /// By default, everything goes to the latest ready Revision.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub traffic: Vec<TrafficTarget>,
}

impl ServiceSpec {
    /// Whether the Service leaves its Configuration and its Route alone. Giving it a container ends that.
    pub fn is_manual(&self, metadata: &ObjectMeta) -> bool {
        self.template.spec.pod.containers.is_empty()
            && metadata.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(MANUAL))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub latest: LatestRevisions,
    #[serde(flatten)]
    pub routing: Routing,
}

has_conditions!(Service, ServiceStatus);
