//! What a Revision's status stores about its build.

use ebb_api::{
    build::{BUILD, BuildRef},
    serving::{Revision, RevisionStatus},
};
use serde::{Deserialize, Serialize};

/// Outlives the build's objects, which a build system may prune.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BuildRun {
    pub adapter: String,
    pub objects: Vec<BuildRef>,
    pub has_ended: bool,
    /// By its digest, where that is known.
    pub image: Option<String>,
    /// Whether its objects are being deleted, since no Route wants the Revision any more.
    pub is_stopping: bool,
    /// The message of the last Event that says why no step has started.
    #[serde(rename = "hindrance")]
    pub start_warning: Option<String>,
}

impl BuildRun {
    pub fn read(status: &RevisionStatus) -> Option<Self> {
        serde_json::from_str(status.common.annotations.get(BUILD)?).ok()
    }

    pub fn of(revision: &Revision) -> Option<Self> {
        Self::read(revision.status.as_ref()?)
    }
}
