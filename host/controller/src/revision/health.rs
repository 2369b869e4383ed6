//! The two conditions that a Revision's readiness depends on, apart from its build.

use ebb_api::{
    build::BUILD_SUCCEEDED,
    serving::{CONTAINER_HEALTHY, RESOURCES_AVAILABLE, Revision, RevisionStatus},
    status::{Condition, HasConditions},
};
use ebb_kube::{apply::REFUSED, children::NOT_OWNED, failures::RECONCILE_FAILED};
use jiff::Timestamp;

/// The reason of a Revision whose image cannot be found.
pub const CONTAINER_MISSING: &str = "ContainerMissing";

pub struct Health {
    /// `ContainerHealthy`.
    pub container: Condition,
    /// `ResourcesAvailable`.
    pub resources: Condition,
}

impl Health {
    pub fn both(condition: Condition) -> Self {
        Self { container: condition.clone(), resources: condition }
    }

    /// No container has run, so their health is unknown.
    pub fn of_resources(resources: Condition) -> Self {
        Self { container: Condition::waiting(&resources.reason, &resources.message), resources }
    }

    pub fn of_container(container: Condition) -> Self {
        Self { container, resources: Condition::ok() }
    }

    /// The failure in the Revision's status, unless it is of a kind that each reconcile finds anew.
    pub fn stored_failure(revision: &Revision) -> Option<Self> {
        let [container, resources] = [CONTAINER_HEALTHY, RESOURCES_AVAILABLE].map(|name| revision.condition(name));
        let rechecked = [CONTAINER_MISSING, NOT_OWNED, RECONCILE_FAILED, REFUSED];
        let is_lasting = |condition: &Condition| condition.is_false() && !rechecked.contains(&&*condition.reason);
        (is_lasting(&container) || is_lasting(&resources)).then_some(Self { container, resources })
    }

    /// Sets these conditions, `BuildSucceeded` if the Revision has a build, and Ready.
    pub fn report(self, revision: &Revision, build: Option<&Condition>, status: &mut RevisionStatus, now: Timestamp) {
        let (common, generation) = (&mut status.common, revision.metadata.generation);
        let [container, resources] = [(CONTAINER_HEALTHY, self.container), (RESOURCES_AVAILABLE, self.resources)];
        match build.cloned() {
            Some(build) => common.set_conditions(generation, [(BUILD_SUCCEEDED, build), container, resources], now),
            None => common.set_conditions(generation, [container, resources], now),
        }
    }

    pub fn is_good(&self) -> bool {
        self.container.is_true() && self.resources.is_true()
    }

    pub fn has_failed(&self) -> bool {
        self.container.is_false() || self.resources.is_false()
    }
}
