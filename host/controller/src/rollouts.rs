//! The rollouts that a Route's strategy runs or has ended, as the Route's status stores them.

use std::collections::BTreeMap;

use ebb_api::{
    Entries,
    rollout::strategy,
    serving::{Route, TrafficTarget},
    status::HasConditions,
};
use ebb_rollout::{Rollout, Stage};
use kube::ResourceExt;

const STATE: &str = "ebb.dev/rollout-state";

/// By Configuration: the rollout of its newest Revision.
#[derive(Default)]
pub struct Rollouts(pub BTreeMap<String, Rollout>);

impl Rollouts {
    /// A Route without a strategy has none.
    pub fn of(route: &Route) -> Self {
        let stored = strategy(route.annotations()).and_then(|_| route.common()?.annotations.get(STATE));
        Self(stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default())
    }

    /// `annotations` are those of the Route's status.
    pub fn write(&self, annotations: &mut Entries) {
        match self.0.is_empty() {
            true => annotations.remove(STATE),
            false => annotations.insert(STATE.into(), serde_json::json!(self.0).to_string()),
        };
    }

    pub fn has_withdrawn(&self, revision: &str) -> bool {
        self.0.values().any(|rollout| rollout.stage == Stage::RolledBack && rollout.new == revision)
    }

    /// The rollout that chooses the Revisions for a target of the spec, in place of the latest ready one.
    pub fn for_target(&self, target: &TrafficTarget) -> Option<&Rollout> {
        let rollout = self.0.get(target.configuration().filter(|_| target.revision().is_none())?);
        rollout.filter(|rollout| rollout.stage != Stage::Finished)
    }
}
