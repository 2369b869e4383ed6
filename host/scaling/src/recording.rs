//! One call of a policy, as `ebb plugin record` writes it and `ebb plugin run` reads it.

use ebb_sandbox::autoscaler::{Decision, Observation};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub observation: Observation,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// In place of a decision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub printed: String,
}
