//! A Service is a Configuration and a Route.

use ebb_api::{
    Entries, build, keys,
    serving::{
        CONFIGURATIONS_READY, Configuration, ConfigurationSpec, PUBLIC, ROUTES_READY, Route, RouteSpec, Service,
        ServiceStatus,
    },
    status::{Condition, HasConditions, READY},
    v1alpha1,
};
use ebb_kube::{Cache, Cluster, Key, Kind, children::Child, owners::child_of, queue::Outcome};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{Pace, labels, retry};

pub async fn reconcile(cluster: &Cluster, pace: &Pace, key: &Key) -> Outcome {
    let Some(service) = cluster.services.get_live(key) else { return Ok(None) };
    if service.spec.is_manual(&service.metadata) {
        let (configuration, route) = (as_found(&cluster.configurations, key), as_found(&cluster.routes, key));
        let status = status(&service, &configuration, &route, Timestamp::now());
        return cluster.services.update_status(&*service, status).await.map(|()| None);
    }
    let mut wanted = configuration(&service);
    // Another spelling of the same template must make no Revision.
    if let Some(current) =
        cluster.configurations.get(key).filter(|it| it.spec.template.means_the_same_as(&wanted.spec.template))
    {
        wanted.spec.template = current.spec.template.clone();
    }
    let configuration = cluster.configurations.apply_child(wanted).await?;
    // The traffic may name the template's own Revision, and the Route would fail until that exists.
    let is_early =
        service.spec.template.name().is_some() && configuration.as_ref().is_ok_and(|child| child.ready().is_none());
    let route = if is_early { Err(out_of_date("Route")) } else { cluster.routes.apply_child(route(&service)).await? };
    let status = status(&service, &configuration, &route, Timestamp::now());
    if !pace.holds_back(&*service, &status.common.condition(READY)) {
        cluster.services.update_status(&*service, status).await?;
    }
    Ok(retry(&configuration).or(retry(&route)))
}

/// What a manual Service reports on.
fn as_found<K: Kind>(cache: &Cache<K>, key: &Key) -> Child<K> {
    cache.get(key).ok_or_else(|| {
        let (kind, name) = (K::kind(&()), &key.name);
        Condition::failed("Manual", format!("The Service is manual, and there is no {kind} {name:?}. Create it."))
    })
}

/// The scaling loop reads its overrides from the Service itself.
fn passed_on(service: &Service) -> Entries {
    service
        .annotations()
        .clone()
        .into_iter()
        .filter(|(key, _)| !keys::is_scaling(key) && key != build::KINDS && key != build::REBUILD)
        .filter(|(key, _)| !v1alpha1::is_hint(key))
        .collect()
}

fn configuration(service: &Service) -> Configuration {
    let labels =
        labels(service, [(keys::SERVICE, service.name_any()), (keys::SERVICE_UID, service.uid().unwrap_or_default())]);
    let mut annotations = passed_on(service);
    annotations.retain(|key, _| !keys::ROLLOUT_DURATION.contains(key));
    let mut template = service.spec.template.clone();
    if let Some(inputs) = service.build_inputs() {
        annotations.extend(service.annotations().get(build::KINDS).map(|kinds| (build::KINDS.into(), kinds.clone())));
        // Only a change to its spec makes a Configuration start a Revision.
        if let Some(rebuild) = inputs.rebuild {
            template
                .metadata
                .get_or_insert_default()
                .annotations
                .get_or_insert_default()
                .insert(build::REBUILD.into(), rebuild);
        }
    }
    Configuration {
        metadata: child_of(service, &service.name_any(), labels, annotations),
        spec: ConfigurationSpec { build: service.spec.build.clone(), template },
        status: None,
    }
}

fn route(service: &Service) -> Route {
    let mut traffic = service.spec.traffic.clone();
    for target in traffic.iter_mut().filter(|target| target.revision().is_none()) {
        target.configuration_name = Some(service.name_any());
    }
    let labels = labels(service, [(keys::SERVICE, service.name_any())]);
    Route {
        metadata: child_of(service, &service.name_any(), labels, passed_on(service)),
        spec: RouteSpec { traffic },
        status: None,
    }
}

fn status(
    service: &Service,
    configuration: &Child<Configuration>,
    route: &Child<Route>,
    now: Timestamp,
) -> ServiceStatus {
    let mut status = service.next_status();
    if let Some(child) = configuration.as_ref().ok().and_then(|child| child.status()) {
        status.latest = child.latest.clone();
    }
    if let Some(child) = route.as_ref().ok().and_then(|child| child.status()) {
        status.routing = child.routing.clone();
        status.common.set_info_condition(PUBLIC, child.common.find(PUBLIC).map(|public| public.condition.clone()), now);
    }

    let configured = readiness(configuration, "Configuration");
    let mut routed = readiness(route, "Route");
    let mut following = status.routing.traffic.iter().filter(|target| target.latest_revision == Some(true));
    // The Route of a manual Service may follow any Configuration.
    let is_managed = !service.spec.is_manual(&service.metadata);
    if is_managed && routed.is_true() && following.any(|target| target.revision_name != status.latest.ready) {
        routed = Condition::waiting("TrafficNotMigrated", "Traffic has not yet moved to the latest ready Revision.");
    }
    // A Route may still be failing for the sake of an earlier template.
    if is_managed
        && routed.is_false()
        && routed.reason == super::route::REVISION_MISSING
        && configuration.as_ref().is_ok_and(|child| is_ahead(child, route))
    {
        routed = out_of_date("Route");
    }
    if configured.reason == ebb_kube::restore::AWAITING_RESTORE && routed.reason == super::route::REVISION_MISSING {
        routed = configured.clone();
    }
    status.common.set_conditions(
        service.metadata.generation,
        [(CONFIGURATIONS_READY, configured), (ROUTES_READY, routed)],
        now,
    );
    status
}

/// Whether a Route that only follows this Configuration has yet to see that it is no longer failing.
fn is_ahead(configuration: &Configuration, route: &Child<Route>) -> bool {
    !configuration.has_failed()
        && route.as_ref().is_ok_and(|route| route.spec.traffic.iter().all(|target| target.revision().is_none()))
}

fn readiness(child: &Child<impl HasConditions>, kind: &str) -> Condition {
    child.as_ref().map_or_else(Condition::clone, |child| child.ready().unwrap_or_else(|| out_of_date(kind)))
}

fn out_of_date(kind: &str) -> Condition {
    Condition::waiting("OutOfDate", format!("The {kind} has not yet caught up with the latest change."))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use ebb_api::status::ConditionStatus;
    use serde_json::{Value, json};

    use super::*;

    fn child<K: serde::de::DeserializeOwned>(observed: i64, ready: (&str, &str), mut status: Value) -> Child<K> {
        status["observedGeneration"] = observed.into();
        status["conditions"] = json!([{"type": READY, "status": ready.0, "reason": ready.1}]);
        Ok(Arc::new(
            serde_json::from_value(json!({"metadata": {"generation": 2}, "spec": {}, "status": status})).unwrap(),
        ))
    }

    #[test]
    fn service_is_ready_only_when_traffic_has_reached_its_latest_revision() {
        let (good, missing) = (("True", ""), ("False", "RevisionMissing"));
        for (observed, configured, routed, served, truth, reason) in [
            (2, good, good, "new", ConditionStatus::True, ""),
            (1, good, good, "new", ConditionStatus::Unknown, "OutOfDate"),
            (2, good, good, "old", ConditionStatus::Unknown, "TrafficNotMigrated"),
            (2, ("False", "RevisionFailed"), missing, "old", ConditionStatus::False, "RevisionFailed"),
            (2, ("Unknown", "Deploying"), missing, "old", ConditionStatus::Unknown, "Deploying"),
            (2, ("Unknown", "AwaitingRestore"), missing, "old", ConditionStatus::Unknown, "AwaitingRestore"),
        ] {
            let configuration = child(observed, configured, json!({"latestReadyRevisionName": "new"}));
            let route = child(2, routed, json!({"traffic": [{"revisionName": served, "latestRevision": true}]}));
            let ready =
                status(&Service::default(), &configuration, &route, Timestamp::UNIX_EPOCH).common.condition(READY);
            assert_eq!((ready.status, ready.reason.as_str()), (truth, reason));
        }
    }
}
