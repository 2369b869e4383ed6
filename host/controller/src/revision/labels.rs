//! The labels of a Revision's children and pods.

use ebb_api::{Entries, serving::Revision};

pub fn for_children(revision: &Revision) -> Entries {
    revision.pod_labels()
}
