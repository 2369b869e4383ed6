//! A Configuration's Revisions: those that it has created, and those from a backup, which it adopts.

use std::sync::Arc;

use anyhow::Context as _;
use ebb_api::serving::{Configuration, Revision};
use ebb_kube::{
    Cluster, Key,
    owners::{UID_LABELS, is_child, is_orphan_of},
    restore::{self, RESTORED},
};
use kube::{ResourceExt, api::ObjectMeta};
use serde_json::{Value, json};

pub fn of(cluster: &Cluster, configuration: &Configuration) -> Vec<Arc<Revision>> {
    let mut revisions = cluster.revisions.by_index(&Key::of(configuration));
    revisions.retain(|revision| is_child(&**revision, configuration) || is_orphan_of(&**revision, configuration));
    revisions
}

/// Whether the Revision was created by an earlier Configuration of the same name.
pub fn is_from_backup(revision: &Revision) -> bool {
    restore::is_restored(revision) || revision.owner_references().is_empty()
}

/// Gives each Revision the owner reference and the uid labels of `wanted`, which is a new Revision's metadata.
pub async fn adopt(cluster: &Cluster, configuration: &Configuration, wanted: &ObjectMeta) -> anyhow::Result<()> {
    let owner = wanted.owner_references.iter().flatten().next().context("the Configuration has no uid")?;
    for revision in of(cluster, configuration) {
        let uids = wanted.labels.iter().flatten().filter(|(key, _)| UID_LABELS.contains(&key.as_str()));
        let stale = uids.filter(|(key, uid)| revision.labels().get(*key).is_some_and(|known| known != *uid));
        let labels: Value = stale.map(|(key, uid)| (key.clone(), uid.clone())).collect();
        if revision.owner_references().is_empty() {
            let mark = revision.annotations().get(RESTORED).map_or(restore::mark_for(&*revision), String::as_str);
            let metadata = json!({"labels": labels, "annotations": {RESTORED: mark}});
            cluster.revisions.adopt_orphan(&*revision, owner, metadata).await?;
        } else if labels != json!({}) {
            let patched = cluster.revisions.patch(&*revision, json!({"metadata": {"labels": labels}})).await;
            patched.with_context(|| format!("cannot label the Revision {:?}", revision.name_any()))?;
        }
    }
    Ok(())
}
