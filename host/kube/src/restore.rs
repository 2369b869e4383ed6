//! The mark that admission puts on an object that comes from a backup.

use ebb_api::{keys, serving::RoutingState};
use kube::{Resource, ResourceExt};

/// On an object that has existed before. A Revision has its routing state of that time as the value.
pub const RESTORED: &str = "ebb.dev/restored";

/// The reason of a Configuration that waits for the rest of a backup.
pub const AWAITING_RESTORE: &str = "AwaitingRestore";

pub fn is_restored(object: &impl Resource) -> bool {
    object.annotations().contains_key(RESTORED)
}

/// Whether no Route used a Revision when the backup was made.
pub fn was_in_reserve(revision: &impl Resource) -> bool {
    revision.annotations().get(RESTORED).is_some_and(|state| state == RoutingState::Reserve.label())
}

/// The value for [`RESTORED`].
pub fn mark_for(object: &impl Resource) -> &str {
    object.labels().get(keys::ROUTING_STATE).map_or("true", String::as_str)
}
