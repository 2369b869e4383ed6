//! Labels a Revision with whether Routes use it.

use std::{collections::BTreeSet, sync::Arc};

use ebb_api::{
    keys,
    serving::{Configuration, Revision, Route, RoutingState, TrafficTarget},
    status::HasConditions,
};
use ebb_kube::{Cluster, Key, owners::is_child};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::rollouts::Rollouts;

/// The value for [`keys::ROUTES`]. As in Knative, a Route that follows a Configuration uses its newest Revision before
/// that is ready, though not after a rollback.
pub fn routes_using(cluster: &Cluster, revision: &Key, parent: Option<&Configuration>) -> Option<String> {
    let name = |route: Arc<Route>| route.name_any();
    let names = |route: &Arc<Route>| {
        let served = route.status.iter().flat_map(|status| &status.routing.traffic);
        route.spec.traffic.iter().chain(served).any(|target| target.revision() == Some(&revision.name))
    };
    let mut routes = BTreeSet::from_iter(cluster.routes.by_index(revision).into_iter().filter(names).map(name));
    if let Some(parent) = parent.filter(|parent| parent.revision_name() == revision.name) {
        let key = Key::of(parent);
        let follows = |to: &TrafficTarget| to.revision().is_none() && to.configuration() == Some(&key.name);
        // Before the followers are read, so that a Route which is created meanwhile is counted at least once.
        routes.extend(will_be_followed(cluster, parent).then(|| key.name.clone()));
        let followers = cluster.routes.by_index(&key).into_iter().filter(|it| it.spec.traffic.iter().any(follows));
        routes.extend(followers.filter(|route| !Rollouts::of(route).has_withdrawn(&revision.name)).map(name));
    }
    Some(Vec::from_iter(routes).join(",")).filter(|routes| !routes.is_empty())
}

/// A Service makes its Route just after its Configuration. Counting that Route early spares the first Revision a write.
fn will_be_followed(cluster: &Cluster, configuration: &Configuration) -> bool {
    let key = Key::of(configuration);
    let Some(service) = cluster.services.get_live(&key) else { return false };
    cluster.routes.get(&key).is_none()
        && is_child(configuration, &*service)
        && !service.spec.is_manual(&service.metadata)
        && service.spec.traffic.iter().any(|target| target.revision().is_none())
}

pub async fn update(cluster: &Cluster, revision: Arc<Revision>, now: Timestamp) -> kube::Result<Arc<Revision>> {
    let configuration =
        Key::from_label(&*revision, keys::CONFIGURATION).and_then(|key| cluster.configurations.get(&key));
    let routes = routes_using(cluster, &Key::of(&*revision), configuration.as_deref());
    let is_superseded =
        configuration.is_some_and(|parent| Some(parent.revision_generation()) != revision.configuration_generation());

    let before = revision.routing_state();
    let state = match before {
        _ if routes.is_some() => RoutingState::Active,
        RoutingState::Pending if !is_superseded => RoutingState::Pending,
        // One edit of a Service may make a Revision and pin the traffic to another, and the Route is updated last.
        RoutingState::Active if !(is_superseded || revision.is_ready() || revision.has_failed()) => {
            RoutingState::Pending
        }
        _ => RoutingState::Reserve,
    };
    if state == before && revision.annotations().get(keys::ROUTES) == routes.as_ref() {
        return Ok(revision);
    }
    let mut annotations = json!({keys::ROUTES: routes});
    if state != before {
        annotations[keys::ROUTING_STATE_MODIFIED] = format!("{now:.0}").into();
    }
    let patch = json!({"metadata": {"labels": {keys::ROUTING_STATE: state.label()}, "annotations": annotations}});
    cluster.revisions.patch(&*revision, patch).await
}
