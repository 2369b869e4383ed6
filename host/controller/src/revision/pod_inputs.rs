//! The part of a Revision's status that its pods are made from, such as the digests. Nothing else stores it.

use ebb_api::{
    serving::{Revision, RevisionStatus},
    status::{Condition, ConditionStatus, HasConditions, READY},
};

use super::{health::Health, pod_failure, trial::TRIAL};
use crate::context::Reconciliation;

/// Whether the Revision's stored status has those of `status`.
pub fn are_stored(revision: &Revision, status: &RevisionStatus) -> bool {
    fn annotations(status: &RevisionStatus) -> impl Iterator<Item = (&String, &String)> {
        status.common.annotations.iter().filter(|(key, _)| *key != TRIAL)
    }
    revision.status().is_some_and(|stored| {
        stored.container_statuses == status.container_statuses
            && stored.init_container_statuses == status.init_container_statuses
            && stored.standby_mode == status.standby_mode
            && annotations(stored).eq(annotations(status))
    })
}

/// Call this before the Deployment is created. A later leader would otherwise look the tags up again, and could find
/// other images than the first pod runs. `build` is the condition `BuildSucceeded`.
pub async fn store(
    pass: &Reconciliation<'_>,
    revision: &Revision,
    build: Option<&Condition>,
    status: &RevisionStatus,
) -> anyhow::Result<()> {
    if are_stored(revision, status) {
        return Ok(());
    }
    let mut status = status.clone();
    if revision.condition(READY).status == ConditionStatus::Unknown {
        Health::both(pod_failure::deploying(revision)).report(revision, build, &mut status, pass.now);
    }
    pass.cluster.revisions.update_status(revision, status).await
}
