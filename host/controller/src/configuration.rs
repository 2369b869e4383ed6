//! A Configuration makes one Revision for each generation of its template.

mod gc;
mod latest_ready;
mod owned_revisions;
mod restore;
mod template;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use ebb_api::{
    keys,
    serving::{Configuration, ConfigurationStatus, GENERATION_OFFSET, Revision},
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::{
    Cluster, Key,
    children::Child,
    queue::{BLOCKED_RETRY, ReconcileResult, soonest},
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use self::restore::{NextRevision, RouteReferences};
use crate::{
    children::{report_optional_write, retry_after},
    context::Reconciliation,
    revision::{first_response::ANSWERED, routing_state::routes_using},
};

/// An info condition, present while an old Revision cannot be deleted.
const OLD_REVISIONS_DELETED: &str = "OldRevisionsDeleted";

pub async fn reconcile(pass: &Reconciliation<'_>, key: &Key) -> ReconcileResult {
    let (cluster, now) = (&pass.cluster, pass.now);
    let Some(configuration) = cluster.configurations.get_live(key) else {
        pass.awaiting_restore.lock().remove(key);
        return Ok(None);
    };
    let routes = routes_using(cluster, &key.sibling(configuration.revision_name()), Some(&configuration));
    let mut wanted = template::desired_revision(&configuration, routes, now);
    owned_revisions::adopt(cluster, &configuration, &wanted.metadata).await?;

    let revisions = owned_revisions::of(cluster, &configuration);
    let deadline = cluster.config().deployment.progress_deadline(wanted.annotations());
    // Before the Routes are read, so that any later change to them queues this Configuration.
    pass.awaiting_restore.lock().insert(key.clone());
    let references = || RouteReferences::of(cluster, &configuration, &revisions);
    let next = restore::next_revision(&configuration, &revisions, references, deadline, now);
    let is_waiting = matches!(next, NextRevision::Wait(..));

    let (newest, requeue) = match next {
        NextRevision::Wait(condition, at_most) => (Err(condition), Some(at_most)),
        NextRevision::Number(number) if number != configuration.revision_generation() => {
            return renumber(cluster, &configuration, number).await.map(|()| None);
        }
        NextRevision::Number(_) => {
            if restore::has_restored_template(&configuration, &revisions) {
                wanted.annotations_mut().remove(ANSWERED);
            }
            let newest = ensure_newest(cluster, &configuration, &wanted).await?;
            let requeue = retry_after(&newest);
            (newest, requeue)
        }
    };

    // A Revision that has just been created starts the delay again.
    let revisions = owned_revisions::of(cluster, &configuration);
    let references = || RouteReferences::of(cluster, &configuration, &revisions);
    let gc_delay = restore::gc_delay(&configuration, &revisions, references, deadline, now);
    if !is_waiting && gc_delay.is_none() {
        pass.awaiting_restore.lock().remove(key);
    }
    let mut status = status(&configuration, &newest, &revisions, now);
    let collected = match gc_delay {
        Some(_) => Ok(gc_delay),
        None => gc::collect(pass, &configuration, &status.latest).await,
    };
    report_optional_write(&mut status.common, OLD_REVISIONS_DELETED, &collected, now);
    // A Route follows the latest ready Revision, and a Service waits for a named one.
    let is_needed = status.latest.ready.is_some() || configuration.spec.template.name().is_some();
    if is_needed || !pass.throttle.defers(&*configuration, &status, &status.common.condition(READY)) {
        cluster.configurations.update_status(&*configuration, status).await?;
    }
    Ok(soonest([requeue, collected.unwrap_or(Some(BLOCKED_RETRY))]))
}

/// The number is stored before a Revision is made with it. The write queues another reconcile.
async fn renumber(cluster: &Cluster, configuration: &Configuration, number: i64) -> anyhow::Result<()> {
    let (mut status, offset) = (configuration.cloned_status(), number - configuration.metadata.generation.unwrap_or(1));
    status.common.annotations.insert(GENERATION_OFFSET.into(), offset.to_string());
    cluster.configurations.update_status(configuration, status).await
}

async fn ensure_newest(
    cluster: &Cluster,
    configuration: &Configuration,
    wanted: &Revision,
) -> anyhow::Result<Child<Revision>> {
    let found = match cluster.revisions.create_child(wanted).await? {
        Ok(found) => found,
        blocked => return Ok(blocked),
    };
    let is_current = found.configuration_generation() == wanted.configuration_generation();
    let is_known = configuration.status().is_some_and(|status| status.latest.created == found.metadata.name);
    if is_current && (is_known || !owned_revisions::is_from_backup(&found)) {
        return Ok(Ok(found));
    }
    if !template::has_same_spec_and_build(&found, configuration) {
        let message = format!(
            "The Revision {:?} exists with another spec or build. Choose a new spec.template.metadata.name.",
            found.name_any()
        );
        return Ok(Err(Condition::failed("RevisionNameTaken", message)));
    }
    if is_current {
        return Ok(Ok(found));
    }
    // Going back to a named Revision makes it the newest again.
    let labels = json!({keys::CONFIGURATION_GENERATION: wanted.labels().get(keys::CONFIGURATION_GENERATION)});
    Ok(Ok(cluster.revisions.patch(&*found, json!({"metadata": {"labels": labels}})).await?))
}

fn status(
    configuration: &Configuration,
    newest: &Child<Revision>,
    revisions: &[Arc<Revision>],
    now: Timestamp,
) -> ConfigurationStatus {
    let mut status = configuration.cloned_status();
    status.latest.ready = latest_ready::choose(configuration, newest.as_deref().ok(), revisions);

    let ready = match newest {
        Err(condition) => condition.clone(),
        Ok(newest) => {
            let (name, ready) = (newest.name_any(), newest.ready().unwrap_or_default());
            status.latest.created = Some(name.clone());
            match ready.status {
                _ if newest.metadata.deletion_timestamp.is_some() => {
                    Condition::failed("RevisionDeleted", format!("Revision {name:?} is being deleted."))
                }
                // `revisions` was read after `newest`, and may already show a later state.
                ConditionStatus::True if status.latest.ready != status.latest.created => Condition::default(),
                ConditionStatus::False => {
                    Condition::failed("RevisionFailed", format!("Revision {name:?} failed: {}", ready.message))
                }
                _ => ready,
            }
        }
    };
    status.common.set_conditions(configuration.metadata.generation, [(READY, ready)], now);
    status
}
