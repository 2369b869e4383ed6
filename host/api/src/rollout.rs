//! What other parts of ebb read of a rollout that a strategy runs.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::{Entries, keys, serving::Route};

pub const PARAMETER_PREFIX: &str = "rollout.ebb.dev/";

/// The reason of a Route, and of its Service, whose newest Revision a strategy has withdrawn.
pub const ROLLED_BACK: &str = "RolledBack";
pub const IN_PROGRESS: &str = "RolloutInProgress";
/// The reason while the strategy fails, and so the traffic stays where it is.
pub const STRATEGY_FAILED: &str = "RolloutStrategyFailed";

/// An info condition of a Route and its Service, once the latest rollout has given the new Revision all traffic.
pub const ROLLED_OUT: &str = "RolledOut";

/// On a Revision: the rollouts that have withdrawn it, by Route. A backup keeps this, but not a Route's status.
pub const WITHDRAWN: &str = "ebb.dev/withdrawn";

/// How a status names the strategy for a lack of room.
pub const USE_REPLACE: &str = "ebb.dev/rollout: replace";

/// In a Route's status.
const POD_LIMITS: &str = "ebb.dev/pod-limits";

/// The name of the strategy that these annotations choose.
pub fn strategy(annotations: &Entries) -> Option<&str> {
    annotations.get(keys::ROLLOUT).map(|name| name.trim())
}

/// Whether an annotation chooses or configures a strategy.
pub fn is_setting(key: &str) -> bool {
    key == keys::ROLLOUT || key.starts_with(PARAMETER_PREFIX)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodLimit {
    #[serde(skip_serializing_if = "is_zero")]
    pub min: u32,
    /// Overrides the policy and min-scale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max: Option<u32>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl PodLimit {
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }
}

/// By Revision, each with the time of its last change. The newest Revision has an entry, set or not, once the
/// strategy has been asked about it.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct PodLimits(pub BTreeMap<String, (PodLimit, Timestamp)>);

impl PodLimits {
    pub fn of(route: &Route) -> Self {
        let stored = route.status.as_ref().and_then(|status| status.common.annotations.get(POD_LIMITS));
        stored
            .filter(|_| strategy(route.annotations()).is_some())
            .and_then(|json| serde_json::from_str(json).ok())
            .unwrap_or_default()
    }

    /// `annotations` are those of a Route's status.
    pub fn write(&self, annotations: &mut Entries) {
        match self.0.is_empty() {
            true => annotations.remove(POD_LIMITS),
            false => annotations.insert(POD_LIMITS.into(), serde_json::json!(self).to_string()),
        };
    }
}
