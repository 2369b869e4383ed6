//! A Configuration makes one Revision for each generation of its template.

use std::sync::Arc;

use ebb_api::{
    build::{BUILD, Order},
    keys,
    serving::{Configuration, ConfigurationStatus, Revision, RoutingState},
    status::{READY, Reported, Truth, Verdict},
};
use ebb_cache::Key;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use super::{Pace, collection, live, retry, revision::routes_using, soonest};
use crate::{
    Controller,
    queue::Outcome,
    write::{Child, child_of, is_child},
};

pub async fn reconcile(controller: &Controller, pace: &Pace, key: &Key) -> Outcome {
    let cluster = &controller.cluster;
    let Some(configuration) = live(&cluster.configurations, key) else { return Ok(None) };
    let routes = routes_using(cluster, &key.sibling(configuration.revision_name()), Some(&configuration));
    let wanted = revision(&configuration, routes);
    let build_name = |revision: &Revision| Order::of(revision).map(|order| order.name);
    let mut newest = cluster.ensure(&cluster.revisions, &wanted).await?;
    if let Some(found) =
        newest.as_ref().ok().filter(|found| found.configuration_generation() != wanted.configuration_generation())
    {
        newest = if found.spec == wanted.spec && build_name(found) == build_name(&wanted) {
            // Going back to a named Revision makes it the newest again.
            let labels = json!({keys::CONFIGURATION_GENERATION: wanted.labels().get(keys::CONFIGURATION_GENERATION)});
            Ok(cluster.patch(&cluster.revisions, found, json!({"metadata": {"labels": labels}})).await?)
        } else {
            let message = format!(
                "The Revision {:?} exists with another spec or build. Choose a new spec.template.metadata.name.",
                found.name_any()
            );
            Err(Verdict::failed("RevisionNameTaken", message))
        };
    }
    let status = status(&configuration, &newest, &cluster.revisions.related(key), Timestamp::now());
    // A Route follows the latest ready Revision, and a Service waits for a named one.
    let is_needed = status.latest.ready.is_some() || configuration.spec.template.name().is_some();
    if is_needed || !pace.holds_back(&*configuration, &status.common.verdict(READY)) {
        cluster.report(&cluster.configurations, &*configuration, status.clone()).await?;
    }
    Ok(soonest([retry(&newest), collection::collect(controller, &configuration, &status.latest).await?]))
}

fn revision(configuration: &Configuration, routes: Option<String>) -> Revision {
    let (template, generation) = (&configuration.spec.template, configuration.metadata.generation.unwrap_or(1));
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
    annotations.remove(BUILD);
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
    all: &[Arc<Revision>],
    now: Timestamp,
) -> ConfigurationStatus {
    let mut status = configuration.next_status();
    let own = || {
        all.iter()
            .filter(|revision| is_child(&***revision, configuration) && revision.metadata.deletion_timestamp.is_none())
    };
    // The latest ready Revision keeps its place if it fails later: traffic never slides back by itself.
    let is_current = |revision: &Revision| revision.metadata.name == status.latest.ready;
    // An imported Revision brings the generation of another Configuration.
    let is_newest =
        |revision: &Revision| newest.as_ref().is_ok_and(|newest| newest.metadata.uid == revision.metadata.uid);
    let is_earlier = |revision: &Revision| revision.configuration_generation() < configuration.metadata.generation;
    let candidates = own().filter(|one| is_current(one) || (one.is_ready() && (is_newest(one) || is_earlier(one))));
    let latest = candidates.max_by_key(|one| (is_newest(one), one.configuration_generation(), is_current(one)));
    status.latest.ready = latest.map(|revision| revision.name_any());

    let ready = match newest {
        Err(verdict) => verdict.clone(),
        Ok(newest) => {
            let (name, ready) = (newest.name_any(), newest.ready().unwrap_or_default());
            status.latest.created = Some(name.clone());
            match ready.status {
                _ if newest.metadata.deletion_timestamp.is_some() => {
                    Verdict::failed("RevisionDeleted", format!("Revision {name:?} is being deleted."))
                }
                // The list was read after `newest`, and the two must agree.
                Truth::True if status.latest.ready != status.latest.created => Verdict::default(),
                Truth::False => {
                    Verdict::failed("RevisionFailed", format!("Revision {name:?} failed: {}", ready.message))
                }
                _ => ready,
            }
        }
    };
    status.common.conclude(configuration.metadata.generation, [(READY, ready)], now);
    status
}
