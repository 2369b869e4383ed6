//! Keeps a Revision's pod template the same when ebb is upgraded, so that no pod restarts.

use std::sync::Arc;

use ebb_api::{
    pod::Pod,
    serving::{Revision, RevisionStatus},
};

use super::probes::{RAPID_PROBES, has_slow_probe};

/// In the status: the helper image that the Revision was first deployed with.
pub const HELPER_IMAGE: &str = "ebb.dev/helper-image";

/// A Revision keeps its helper image, unless none of its pods can pull that. `current` is this release's.
pub fn helper_image(current: &str, revision: &Revision, pods: &[Arc<Pod>], status: &mut RevisionStatus) -> String {
    migrate_to_rapid_probes(revision, pods, status);
    let kept = status.common.annotations.entry(HELPER_IMAGE.into()).or_insert_with(|| current.into());
    let mut scheduled = pods.iter().filter(|pod| !pod.status.container_statuses.is_empty()).peekable();
    if scheduled.peek().is_some() && scheduled.all(|pod| pod.cannot_pull(kept)) {
        *kept = current.into();
    }
    kept.clone()
}

/// Rapid probes need a helper that serves `/started`, which the helpers of earlier releases do not. Changing the probes
/// and the helper restarts pods, so a Revision that such a release has deployed is migrated only while it has no pod.
fn migrate_to_rapid_probes(revision: &Revision, pods: &[Arc<Pod>], status: &mut RevisionStatus) {
    let annotations = &mut status.common.annotations;
    if revision.spec.pod.containers.iter().any(has_slow_probe)
        && (pods.is_empty() || !annotations.contains_key(HELPER_IMAGE))
        && annotations.insert(RAPID_PROBES.into(), "true".into()).is_none()
    {
        annotations.remove(HELPER_IMAGE);
    }
}
