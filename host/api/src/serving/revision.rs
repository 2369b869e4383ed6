use std::collections::HashSet;

use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Container, ContainerPort, PodSpec},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries,
    build::BuildRef,
    keys,
    pod::KSERVE_AGENT_CONTAINER,
    standby,
    status::{Status, has_conditions},
};

pub const CONTAINER_HEALTHY: &str = "ContainerHealthy";
pub const RESOURCES_AVAILABLE: &str = "ResourcesAvailable";

pub const DEFAULT_PORT: u16 = 8080;
pub const DEFAULT_TIMEOUT_SECONDS: i64 = 300;

/// A pod, and how requests reach it. It never changes.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "serving.knative.dev", version = "v1", kind = "Revision", namespaced, status = "RevisionStatus")]
#[kube(doc = "One immutable version of an app.", shortname = "rev", derive = "Default", derive = "PartialEq")]
#[kube(category = "all", category = "knative", category = "serving")]
#[kube(
    printcolumn(
        name = "Config Name",
        type_ = "string",
        json_path = r".metadata.labels.serving\.knative\.dev/configuration"
    ),
    printcolumn = r#"{"name":"Generation","type":"string",
        "jsonPath":".metadata.labels.serving\\.knative\\.dev/configurationGeneration"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#,
    printcolumn = r#"{"name":"Actual Replicas","type":"integer","jsonPath":".status.actualReplicas"}"#,
    printcolumn = r#"{"name":"Desired Replicas","type":"integer","jsonPath":".status.desiredReplicas"}"#
)]
#[serde(rename_all = "camelCase")]
pub struct RevisionSpec {
    #[serde(flatten)]
    pub pod: PodSpec,
    /// The most requests that one pod takes at once; 0 for no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container_concurrency: Option<i64>,
    /// The longest that a request may take, including its wait for a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timeout_seconds: Option<i64>,
    /// The longest that a request may wait for the start of its response.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response_start_timeout_seconds: Option<i64>,
    /// The longest that a response may go without data.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_timeout_seconds: Option<i64>,
    /// An object whose condition Succeeded must be True before a pod starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub build_ref: Option<BuildRef>,
}

impl RevisionSpec {
    /// The position of the container that takes requests.
    pub fn serving_index(&self) -> usize {
        self.pod.containers.iter().position(|container| first_port(container).is_some()).unwrap_or(0)
    }

    pub fn port(&self) -> u16 {
        let declared = self.declared_port().and_then(|port| u16::try_from(port.container_port).ok());
        declared.filter(|port| *port != 0).unwrap_or(DEFAULT_PORT)
    }

    /// Whether the app speaks HTTP/2 without TLS.
    pub fn is_h2c(&self) -> bool {
        self.declared_port().is_some_and(|port| port.name.as_deref() == Some("h2c"))
    }

    /// Whether the image is a `wasi:http` component.
    pub fn is_wasm(&self) -> bool {
        self.pod.runtime_class_name.as_deref() == Some(crate::wasm::RUNTIME_CLASS)
    }

    /// `containerConcurrency`, or 0 for no limit.
    pub fn concurrency_limit(&self) -> u32 {
        self.container_concurrency.and_then(|limit| limit.try_into().ok()).unwrap_or(0)
    }

    pub fn timeout(&self) -> i64 {
        self.timeout_seconds.filter(|seconds| *seconds > 0).unwrap_or(DEFAULT_TIMEOUT_SECONDS)
    }

    /// The volumes that a container may write to. Every other is mounted read-only.
    pub fn writable_volumes(&self) -> HashSet<String> {
        let volumes = self.pod.volumes.iter().flatten().filter(|volume| {
            volume.empty_dir.is_some() || volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some()
        });
        volumes.map(|volume| volume.name.clone()).collect()
    }

    pub(crate) fn expects_kserve_agent(&self, annotations: &Entries) -> bool {
        let is_set = |name| annotations.contains_key(&format!("internal.serving.kserve.io/{name}"));
        ["logger", "batcher", "agent"].into_iter().any(is_set)
            && self.pod.containers.iter().all(|container| container.name != KSERVE_AGENT_CONTAINER)
    }

    fn declared_port(&self) -> Option<&ContainerPort> {
        self.pod.containers.iter().find_map(first_port)
    }
}

fn first_port(container: &Container) -> Option<&ContainerPort> {
    container.ports.as_ref()?.first()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RevisionTemplate {
    /// The Revision's labels and annotations, and its name unless that is to be generated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<ObjectMeta>,
    pub spec: RevisionSpec,
}

impl RevisionTemplate {
    /// The name that the user chose for the Revision.
    pub fn name(&self) -> Option<&str> {
        self.metadata.as_ref()?.name.as_deref().filter(|name| !name.is_empty())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RevisionStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The image that each container runs, in the order of the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub container_statuses: Vec<ContainerStatus>,
    /// The image that each init container runs, in the order of the spec.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub init_container_statuses: Vec<ContainerStatus>,
    /// The number of ready pods.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_replicas: Option<i32>,
    /// The number of pods that the autoscaler wants.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_replicas: Option<i32>,
    /// How the last pod stands by when the policy says zero. Absent if it does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby_mode: Option<standby::Mode>,
    /// Present while a pod is in standby. That pod is not among the replicas.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<standby::StandbyStatus>,
    /// Where a Wasm revision runs: in its namespace's shared runner, or in pods of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub isolation: Option<crate::wasm::Isolation>,
    /// Where the logs can be read, by logging.revision-url-template in config-observability.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_url: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    /// The image by its digest. Absent where tags are not resolved.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image_digest: Option<String>,
}

has_conditions!(Revision, RevisionStatus);

/// Whether Routes use a Revision.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RoutingState {
    /// The newest of its Configuration, and no Route has sent it traffic or waits for it.
    Pending,
    Active,
    Reserve,
}

impl RoutingState {
    pub fn label(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Active => "active",
            Self::Reserve => "reserve",
        }
    }
}

impl Revision {
    /// Whether its requests go to the shared runner of its namespace.
    pub fn is_shared(&self) -> bool {
        self.status.as_ref().is_some_and(|status| status.isolation == Some(crate::wasm::Isolation::Shared))
    }

    /// The labels of its pods and other children. Those that change while a Revision lives are left out, since a change
    /// would restart the pods. So is the label that would make them pass for a runner.
    pub fn pod_labels(&self) -> Entries {
        let mut labels = self.labels().clone();
        let left_out = [keys::ROUTING_STATE, keys::CONFIGURATION_GENERATION, keys::RUNNER];
        labels.retain(|key, _| !left_out.contains(&key.as_str()));
        labels.insert(keys::REVISION.into(), self.name_any());
        labels.insert(keys::REVISION_UID.into(), self.uid().unwrap_or_default());
        labels.entry("app".into()).or_insert_with(|| self.name_any());
        labels
    }

    /// Whether KServe's webhook will put its agent in front of the app. It leaves a pod alone that already has a
    /// container with the agent's name.
    pub fn expects_kserve_agent(&self) -> bool {
        self.spec.expects_kserve_agent(self.annotations())
    }

    /// The generation of the Configuration that made this Revision.
    pub fn configuration_generation(&self) -> Option<i64> {
        self.labels().get(keys::CONFIGURATION_GENERATION)?.parse().ok()
    }

    /// When the Revision last gained or lost its Routes, or else when it was created.
    pub fn routing_changed(&self) -> Option<Timestamp> {
        let annotated = self.annotations().get(keys::ROUTING_STATE_MODIFIED).and_then(|time| time.parse().ok());
        annotated.or(self.creation_timestamp().map(|created| created.0))
    }

    pub fn routing_state(&self) -> RoutingState {
        let label = self.labels().get(keys::ROUTING_STATE).map(String::as_str);
        let known =
            [RoutingState::Active, RoutingState::Reserve].into_iter().find(|state| Some(state.label()) == label);
        known.unwrap_or(RoutingState::Pending)
    }
}
