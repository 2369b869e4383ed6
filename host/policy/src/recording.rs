//! What `ebb plugin record` reads from a PodAutoscaler's status.

use ebb_sandbox::{
    autoscaler::{Decision, Observation, Sample},
    revision::Reads,
};
use serde::{Deserialize, Serialize};

/// A revision's recent traffic and latest policy call.
#[derive(Serialize, Deserialize)]
pub struct Recording {
    pub now_ms: u64,
    /// The number of the last sample of `traffic`, in the controller's own count of seconds.
    pub second: u64,
    pub traffic: Vec<Sample>,
    pub call: Option<Call>,
}

/// One call of a policy, which `ebb plugin run` can repeat.
#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub observation: Observation,
    #[serde(default, skip_serializing_if = "Reads::is_empty")]
    pub revision: Reads,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// Why there is no decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
}
