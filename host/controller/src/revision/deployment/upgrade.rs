//! Keeps a Revision's pod template the same when ebb is upgraded, so that no pod restarts.

use std::sync::Arc;

use ebb_api::{pod::Pod, serving::RevisionStatus};

/// In the status: the helper image that the Revision was first deployed with.
pub const HELPER_IMAGE: &str = "ebb.dev/helper";

/// Where a status named a helper that has no TLS. Such a Revision moves to this release's helper.
const OBSOLETE: [&str; 2] = ["ebb.dev/helper-image", "ebb.dev/rapid-probes"];

/// A Revision keeps its helper image, unless none of its pods can pull that. `current` is this release's.
pub fn helper_image(current: &str, pods: &[Arc<Pod>], status: &mut RevisionStatus) -> String {
    status.common.annotations.retain(|key, _| !OBSOLETE.contains(&key.as_str()));
    let kept = status.common.annotations.entry(HELPER_IMAGE.into()).or_insert_with(|| current.into());
    let mut scheduled = pods.iter().filter(|pod| !pod.status.container_statuses.is_empty()).peekable();
    if scheduled.peek().is_some() && scheduled.all(|pod| pod.cannot_pull(kept)) {
        *kept = current.into();
    }
    kept.clone()
}
