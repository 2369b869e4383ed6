use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::RevisionTemplate;
use crate::{
    build::Build,
    names,
    status::{Status, has_conditions},
};

/// What to run.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "serving.knative.dev", version = "v1", kind = "Configuration", namespaced)]
#[kube(doc = "The current template of an app, and the line of Revisions made from it.", status = "ConfigurationStatus")]
#[kube(shortname = "config", shortname = "cfg", derive = "Default", derive = "PartialEq")]
#[kube(category = "all", category = "knative", category = "serving")]
#[kube(
    printcolumn = r#"{"name":"LatestCreated","type":"string","jsonPath":".status.latestCreatedRevisionName"}"#,
    printcolumn = r#"{"name":"LatestReady","type":"string","jsonPath":".status.latestReadyRevisionName"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default)]
pub struct ConfigurationSpec {
    /// Makes the image before a Revision starts: an object with apiVersion, kind and spec, for a build adapter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build: Option<Build>,
    /// Each change to this makes a Revision.
    pub template: RevisionTemplate,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConfigurationStatus {
    #[serde(flatten)]
    pub common: Status,
    #[serde(flatten)]
    pub latest: LatestRevisions,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LatestRevisions {
    /// The Revision of the current template. It may not be ready.
    #[serde(rename = "latestCreatedRevisionName", skip_serializing_if = "Option::is_none")]
    pub created: Option<String>,
    /// The newest Revision that has become ready.
    #[serde(rename = "latestReadyRevisionName", skip_serializing_if = "Option::is_none")]
    pub ready: Option<String>,
}

has_conditions!(Configuration, ConfigurationStatus);

/// In a Configuration's status: by how much its Revisions' numbers are ahead of its generation, as after a restore.
pub const GENERATION_OFFSET: &str = "ebb.dev/generation-offset";

impl Configuration {
    /// The number of the Revision that this generation makes.
    pub fn revision_generation(&self) -> i64 {
        let offset = self.status.as_ref().and_then(|it| it.common.annotations.get(GENERATION_OFFSET)?.parse().ok());
        self.metadata.generation.unwrap_or(1).saturating_add(offset.unwrap_or(0))
    }

    /// The name of the Revision that this generation makes.
    pub fn revision_name(&self) -> String {
        let generated = || names::child(&self.name_any(), &format!("-{:05}", self.revision_generation()));
        self.spec.template.name().map_or_else(generated, Into::into)
    }
}
