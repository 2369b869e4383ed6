//! Marks a Revision with whether Routes use it.

use std::sync::Arc;

use ebb_api::{
    keys,
    serving::{Revision, Route, RoutingState},
};
use ebb_cache::Key;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::cluster::Cluster;

pub async fn label(cluster: &Cluster, revision: Arc<Revision>) -> kube::Result<Arc<Revision>> {
    let key = Key::of(&*revision);
    let uses = |route: &Arc<Route>| {
        let served = route.status.iter().flat_map(|status| &status.routing.traffic);
        route.spec.traffic.iter().chain(served).any(|target| target.revision() == Some(&key.name))
    };
    let routes: Vec<_> = cluster.routes.related(&key).into_iter().filter(uses).map(|route| route.name_any()).collect();
    let configuration =
        Key::from_label(&*revision, keys::CONFIGURATION).and_then(|key| cluster.configurations.get(&key));
    let is_superseded =
        configuration.is_some_and(|parent| parent.metadata.generation != revision.configuration_generation());

    let before = revision.routing_state();
    let state = match before {
        _ if !routes.is_empty() => RoutingState::Active,
        RoutingState::Pending if !is_superseded => RoutingState::Pending,
        _ => RoutingState::Reserve,
    };
    let routes = Some(routes.join(",")).filter(|routes| !routes.is_empty());
    if state == before && revision.annotations().get(keys::ROUTES) == routes.as_ref() {
        return Ok(revision);
    }
    let mut annotations = json!({keys::ROUTES: routes});
    if state != before {
        annotations[keys::ROUTING_STATE_MODIFIED] = format!("{:.0}", Timestamp::now()).into();
    }
    let patch = json!({"metadata": {"labels": {keys::ROUTING_STATE: state.label()}, "annotations": annotations}});
    cluster.patch(&cluster.revisions, &*revision, patch).await
}
