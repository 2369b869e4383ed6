//! Records on a Revision that it has answered a request, which ends its trial.

use std::sync::Arc;

use anyhow::Context as _;
use ebb_api::serving::Revision;
use ebb_kube::Key;
use ebb_link_server::LinkServer;
use kube::ResourceExt;
use serde_json::json;

use crate::context::Context;

/// `false` when a Revision is created, and `true` from its first response on. It is not in the status, so that a backup
/// keeps it. A Revision without it may have served, and has no trial.
pub const ANSWERED: &str = "ebb.dev/answered";

pub fn is_recorded(revision: &Revision) -> bool {
    revision.annotations().get(ANSWERED).is_some_and(|value| value == "true")
}

/// Whether a proxy has reported a response, and the Revision does not say so yet.
pub fn is_unrecorded(links: &LinkServer, revision: &Revision) -> bool {
    // An earlier Revision may have had the same name.
    let is_since_creation = |answer| revision.creation_timestamp().is_some_and(|created| created.0 <= answer);
    !is_recorded(revision) && links.last_answer(&Key::of(revision)).is_some_and(is_since_creation)
}

/// Writes only if there is a response to record.
pub async fn record(context: &Context, revision: &Arc<Revision>) -> anyhow::Result<Arc<Revision>> {
    if !is_unrecorded(&context.links, revision) {
        return Ok(revision.clone());
    }
    let patch = json!({"metadata": {"annotations": {ANSWERED: "true"}}});
    context.cluster.revisions.patch(revision, patch).await.context("cannot record its first response")
}
