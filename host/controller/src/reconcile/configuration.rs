//! A Configuration makes one Revision for each generation of its template.

mod family;
mod latest;
mod numbering;

use std::{sync::Arc, time::Duration};

use ebb_api::{
    build::{BUILD, Order},
    keys,
    serving::{Configuration, ConfigurationStatus, GENERATION_OFFSET, Revision, RoutingState},
    status::{Condition, ConditionStatus, HasConditions, READY},
};
use ebb_kube::{
    Cluster, Key,
    children::Child,
    owners::child_of,
    queue::{BLOCKED_RETRY, Outcome, soonest},
    restore::RESTORED,
};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use self::numbering::{Choice, Expected};
use super::{
    Pace, collection, retry,
    revision::{routes_using, trial::ANSWERED},
    side_effect,
};
use crate::context::Context;

/// Informs, while an old Revision cannot be deleted.
const OLD_REVISIONS_DELETED: &str = "OldRevisionsDeleted";

/// Nothing tells a Configuration of a change to a Route.
const RESTORE_POLL: Duration = Duration::from_secs(2);

pub async fn reconcile(context: &Context, pace: &Pace, key: &Key) -> Outcome {
    let cluster = &context.cluster;
    let Some(configuration) = cluster.configurations.get_live(key) else { return Ok(None) };
    let routes = routes_using(cluster, &key.sibling(configuration.revision_name()), Some(&configuration));
    let mut wanted = revision(&configuration, routes);
    family::adopt(cluster, &configuration, &wanted.metadata).await?;

    let family = family::of(cluster, &configuration);
    let deadline = context.cluster.config().deployment.progress_deadline(wanted.annotations());
    let expected = || Expected::of(cluster, &configuration, &family);
    let (newest, again) = match numbering::choose(&configuration, &family, expected, deadline, Timestamp::now()) {
        Choice::Wait(condition) => (Err(condition), Some(RESTORE_POLL)),
        Choice::Number(number) if number != configuration.revision_generation() => {
            return renumber(cluster, &configuration, number).await.map(|()| None);
        }
        Choice::Number(_) => {
            if numbering::has_old_template(&configuration, &family) {
                wanted.annotations_mut().remove(ANSWERED);
            }
            let newest = ensure_newest(cluster, &configuration, &wanted).await?;
            let again = retry(&newest);
            (newest, again)
        }
    };

    let (family, now) = (family::of(cluster, &configuration), Timestamp::now());
    let mut status = status(&configuration, &newest, &family, now);
    let collected = match numbering::awaits_routes(cluster, &configuration, &family, deadline) {
        true => Ok(Some(BLOCKED_RETRY)),
        false => collection::collect(context, &configuration, &status.latest).await,
    };
    side_effect(&mut status.common, OLD_REVISIONS_DELETED, &collected, now);
    // A Route follows the latest ready Revision, and a Service waits for a named one.
    let is_needed = status.latest.ready.is_some() || configuration.spec.template.name().is_some();
    if is_needed || !pace.holds_back(&*configuration, &status.common.condition(READY)) {
        cluster.configurations.update_status(&*configuration, status).await?;
    }
    Ok(soonest([again, collected.unwrap_or(Some(BLOCKED_RETRY))]))
}

/// The number is stored before a Revision is made with it. The write brings another reconcile.
async fn renumber(cluster: &Cluster, configuration: &Configuration, number: i64) -> anyhow::Result<()> {
    let (mut status, offset) = (configuration.next_status(), number - configuration.metadata.generation.unwrap_or(1));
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
    if is_current && (is_known || !family::is_inherited(&found)) {
        return Ok(Ok(found));
    }
    if !numbering::runs_the_same(&found, configuration) {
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

fn revision(configuration: &Configuration, routes: Option<String>) -> Revision {
    let (template, generation) = (&configuration.spec.template, configuration.revision_generation());
    let state = if routes.is_some() { RoutingState::Active } else { RoutingState::Pending };
    let metadata = template.metadata.clone().unwrap_or_default();

    let mut labels = metadata.labels.unwrap_or_default();
    let inherited = [keys::SERVICE, keys::SERVICE_UID].map(|key| (key, configuration.labels().get(key).cloned()));
    let own = [
        (keys::CONFIGURATION, configuration.metadata.name.clone()),
        (keys::CONFIGURATION_UID, configuration.uid()),
        (keys::CONFIGURATION_GENERATION, Some(generation.to_string())),
        (keys::ROUTING_STATE, Some(state.label().into())),
    ];
    labels.extend(inherited.into_iter().chain(own).filter_map(|(key, value)| Some((key.into(), value?))));
    let mut annotations = metadata.annotations.unwrap_or_default();
    annotations.retain(|key, _| key != BUILD && key != RESTORED);
    annotations.insert(ANSWERED.into(), "false".into());
    annotations.extend(Order::placed_by(configuration).map(|order| (BUILD.into(), json!(order).to_string())));
    annotations.extend(routes.map(|routes| (keys::ROUTES.into(), routes)));
    annotations.insert(keys::ROUTING_STATE_MODIFIED.into(), format!("{:.0}", Timestamp::now()));
    annotations
        .extend(configuration.annotations().get(keys::LAST_MODIFIER).map(|user| (keys::CREATOR.into(), user.clone())));
    Revision {
        metadata: child_of(configuration, &configuration.revision_name(), labels, annotations),
        spec: template.spec.clone(),
        status: None,
    }
}

fn status(
    configuration: &Configuration,
    newest: &Child<Revision>,
    family: &[Arc<Revision>],
    now: Timestamp,
) -> ConfigurationStatus {
    let mut status = configuration.next_status();
    status.latest.ready = latest::ready(configuration, newest.as_deref().ok(), family);

    let ready = match newest {
        Err(condition) => condition.clone(),
        Ok(newest) => {
            let (name, ready) = (newest.name_any(), newest.ready().unwrap_or_default());
            status.latest.created = Some(name.clone());
            match ready.status {
                _ if newest.metadata.deletion_timestamp.is_some() => {
                    Condition::failed("RevisionDeleted", format!("Revision {name:?} is being deleted."))
                }
                // The list was read after `newest`, and the two must agree.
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
