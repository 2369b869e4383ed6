//! The labels of a Revision's children and pods.

use ebb_api::{Entries, keys, serving::Revision};
use kube::ResourceExt;

use crate::children::inherit_labels;

/// Leaves out the labels that change while a Revision lives, since a change would restart its pods.
pub fn for_children(revision: &Revision) -> Entries {
    let identity = [(keys::REVISION, revision.name_any()), (keys::REVISION_UID, revision.uid().unwrap_or_default())];
    let mut labels = inherit_labels(revision, identity);
    labels.retain(|key, _| ![keys::ROUTING_STATE, keys::CONFIGURATION_GENERATION].contains(&key.as_str()));
    labels.entry("app".into()).or_insert_with(|| revision.name_any());
    labels
}
