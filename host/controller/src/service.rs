//! Reconciles a Service into a Configuration and a Route.

mod network_policy;
mod status;
#[cfg(test)]
mod tests;

use ebb_api::{
    Entries, access, build, keys, rollout, routing,
    serving::{Configuration, ConfigurationSpec, Route, RouteSpec, Service},
    status::{Condition, HasConditions, READY},
    v1alpha1,
};
use ebb_kube::{Cache, Key, Kind, children::Child, owners::child_of, queue::ReconcileResult};
use kube::ResourceExt;

use crate::{
    children::{inherit_labels, retry_after},
    context::Reconciliation,
};

pub async fn reconcile(pass: &Reconciliation<'_>, key: &Key) -> ReconcileResult {
    let cluster = &pass.cluster;
    let Some(service) = cluster.services.get_live(key) else { return Ok(None) };
    if service.spec.is_manual(&service.metadata) {
        let (configuration, route) = (manual_child(&cluster.configurations, key), manual_child(&cluster.routes, key));
        let status = status::of(&service, &configuration, &route, pass.now);
        return cluster.services.update_status(&*service, status).await.map(|()| None);
    }
    // First, so that no pod starts unprotected.
    let unprotected = network_policy::reconcile(pass, &service).await?;
    // A strategy must be in force before the Revision exists that it is applied with.
    if let Some(current) = cluster.routes.get(key)
        && rollout::strategy(current.annotations()) != rollout::strategy(service.annotations())
    {
        // A refusal is reported below.
        let _ = cluster.routes.apply_child(Route { spec: current.spec.clone(), ..desired_route(&service) }).await?;
    }
    let mut wanted = desired_configuration(&service);
    // Another spelling of the same template must make no Revision.
    if let Some(current) =
        cluster.configurations.get(key).filter(|it| it.spec.template.means_the_same_as(&wanted.spec.template))
    {
        wanted.spec.template = current.spec.template.clone();
    }
    let configuration = cluster.configurations.apply_child(wanted).await?;
    // The traffic may name the Revision that the template is about to make, and the Route would fail until that exists.
    let is_route_too_early =
        service.spec.template.name().is_some() && configuration.as_ref().is_ok_and(|child| child.ready().is_none());
    let route = if is_route_too_early {
        Err(status::out_of_date("Route"))
    } else {
        cluster.routes.apply_child(desired_route(&service)).await?
    };
    // The Route has been written all the same, so that the proxies check callers.
    let route = unprotected.map_or(route, Err);
    let status = status::of(&service, &configuration, &route, pass.now);
    if !pass.throttle.defers(&*service, &status, &status.common.condition(READY)) {
        cluster.services.update_status(&*service, status).await?;
    }
    Ok(retry_after(&configuration).or(retry_after(&route)))
}

/// The user creates the Configuration and the Route of a manual Service.
fn manual_child<K: Kind>(cache: &Cache<K>, key: &Key) -> Child<K> {
    cache.get(key).ok_or_else(|| {
        let (kind, name) = (K::kind(&()), &key.name);
        Condition::failed("Manual", format!("The Service is manual, and there is no {kind} {name:?}. Create it."))
    })
}

/// Leaves out the scaling annotations, which the scaling loop reads from the Service.
fn inherited_annotations(service: &Service) -> Entries {
    service
        .annotations()
        .clone()
        .into_iter()
        .filter(|(key, _)| !keys::is_scaling(key) && key != build::KINDS && key != build::REBUILD)
        .filter(|(key, _)| !v1alpha1::is_hint(key))
        .collect()
}

fn desired_configuration(service: &Service) -> Configuration {
    let labels = inherit_labels(
        service,
        [(keys::SERVICE, service.name_any()), (keys::SERVICE_UID, service.uid().unwrap_or_default())],
    );
    let mut annotations = inherited_annotations(service);
    annotations.retain(|key, _| !keys::ROLLOUT_DURATION.contains(key) && !access::KEYS.contains(&key.as_str()));
    annotations.retain(|key, _| !rollout::is_setting(key) && !routing::KEYS.contains(&key.as_str()));
    let mut template = service.spec.template.clone();
    if let Some(inputs) = service.build_inputs() {
        annotations.extend(service.annotations().get(build::KINDS).map(|kinds| (build::KINDS.into(), kinds.clone())));
        // In the template, since only a change of its spec makes a Configuration create a Revision.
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

fn desired_route(service: &Service) -> Route {
    let mut traffic = service.spec.traffic.clone();
    for target in traffic.iter_mut().filter(|target| target.revision().is_none()) {
        target.configuration_name = Some(service.name_any());
    }
    let labels = inherit_labels(service, [(keys::SERVICE, service.name_any())]);
    Route {
        metadata: child_of(service, &service.name_any(), labels, inherited_annotations(service)),
        spec: RouteSpec { traffic },
        status: None,
    }
}
