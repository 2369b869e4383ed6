//! The PodAutoscaler, and the scaling settings that the host enforces whatever a policy says.

mod annotations;
mod bounds;
mod selection;

pub(crate) use annotations::correct_spelling;
pub use annotations::{
    CLASS, KNATIVE_PREFIX, KPA, KPA_CLASS, P95, PREFIX, RECORD_UNTIL, SHADOW, SHADOW_PREFIX, policy_name,
};
pub use bounds::Bounds;
use k8s_openapi::ByteString;
use kube::CustomResource;
use schemars::JsonSchema;
pub use selection::PolicySelection;
use serde::{Deserialize, Serialize};

use crate::{
    standby::StandbyStatus,
    status::{Status, has_conditions},
};

pub const ACTIVE: &str = "Active";
pub const SCALE_TARGET_INITIALIZED: &str = "ScaleTargetInitialized";
pub const POLICY_HEALTHY: &str = "PolicyHealthy";

/// An info condition of a Wasm revision, present while its policy hands over to a HorizontalPodAutoscaler. That needs pods.
pub const DELEGATED: &str = "Delegated";

/// Why a revision is not active, when its first pods did not become ready in time.
pub const TIMED_OUT: &str = "TimedOut";
/// The reason of `Active` while a pod is wanted and none is ready.
pub const QUEUED: &str = "Queued";
/// The reason of `Active` while a rollout allows no pod.
pub const ROLLOUT_LIMIT: &str = "RolloutLimit";

/// Why a revision is not active, while its last pod is in standby.
pub const STANDBY: &str = "Standby";

/// Why a revision is not active yet, when the pod that was in standby is not ready and another is starting.
pub const SLOW_WAKE: &str = "SlowWake";

/// Info conditions, present only while they are false: a pod in standby still reserves resources, or a pod that has
/// woken reserves less than it did.
pub const RESERVATION_RETURNED: &str = "ReservationReturned";
pub const RESERVATION_RESTORED: &str = "ReservationRestored";

/// What is scaled. The settings are the object's annotations.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "autoscaling.internal.knative.dev", version = "v1alpha1", kind = "PodAutoscaler", namespaced)]
#[kube(doc = "The scaling of one Revision.", status = "PodAutoscalerStatus")]
#[kube(shortname = "kpa", shortname = "pa", derive = "Default", derive = "PartialEq")]
#[kube(category = "knative-internal", category = "autoscaling")]
#[kube(
    printcolumn = r#"{"name":"DesiredScale","type":"integer","jsonPath":".status.desiredScale"}"#,
    printcolumn = r#"{"name":"ActualScale","type":"integer","jsonPath":".status.actualScale"}"#,
    printcolumn = r#"{"name":"Ready","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].status"}"#,
    printcolumn = r#"{"name":"Reason","type":"string","jsonPath":".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[serde(default, rename_all = "camelCase")]
pub struct PodAutoscalerSpec {
    /// The most requests that one pod takes at once; 0 for no limit.
    pub container_concurrency: i64,
    /// The Revision's Deployment, which exists from when the first pod is needed.
    pub scale_target_ref: ScaleTargetRef,
    /// Whether a Route sends traffic here. min-scale does not hold for an unreachable Revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reachability: Option<Reachability>,
    /// `http1` or `h2c`.
    pub protocol_type: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleTargetRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Reachability {
    Reachable,
    Unreachable,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodAutoscalerStatus {
    #[serde(flatten)]
    pub common: Status,
    /// The number of pods decided on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_scale: Option<i32>,
    /// The number of ready pods, without one that is in standby.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actual_scale: Option<i32>,
    /// Present while desiredScale is 0 and the last pod is kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub standby: Option<StandbyStatus>,
    /// Why desiredScale last changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Why desiredScale is what it is, as of a few seconds ago. Only for a policy that reads responses or usage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest_reason: Option<String>,
    /// How many requests wait for a pod, as of a few seconds ago. Absent if none do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queued: Option<i32>,
    /// The name of the policy's Plugin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub policy: Option<String>,
    /// That policy's own state, from which it goes on after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<ByteString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<ShadowStatus>,
    /// For `ebb plugin record`, while that runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recording: Option<String>,
}

/// A policy that runs beside the live one, and does not act.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ShadowStatus {
    pub policy: String,
    /// The number of pods that it would run. Absent while it fails.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub desired_scale: Option<i32>,
    /// Why desiredScale last changed.
    pub reason: String,
    /// What it would have run beyond the live policy, since it was chosen.
    pub more_pod_seconds: i64,
    /// What it would have done without.
    pub fewer_pod_seconds: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub state: Option<ByteString>,
}

has_conditions!(PodAutoscaler, PodAutoscalerStatus);
