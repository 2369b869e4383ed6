//! The objects that a Route owns.

use std::sync::Arc;

use anyhow::Context as _;
use ebb_api::{
    SYSTEM_NAMESPACE,
    ingress::{INTERNAL_SERVICE, Ingress, Split, Tag, Tagging, Traffic, Visibility},
    keys,
    serving::{Route, TrafficTarget},
    status::HasConditions,
};
use ebb_kube::{
    Cluster, Key,
    children::Child,
    owners::{child_of, is_child, is_orphan_of},
};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1 as core;
use kube::ResourceExt;
use serde_json::json;

use super::{domain::gateway_host, hosts::Endpoints};
use crate::{certificates::Certificates, children::inherit_labels, kingress};

/// For a Route with many tags.
const CONCURRENT_WRITES: usize = 8;

pub fn core_services_of(cluster: &Cluster, route: &Route) -> Vec<Arc<core::Service>> {
    let mut services = cluster.core_services.by_index(&Key::of(route));
    services.retain(|service| is_child(&**service, route) || is_orphan_of(&**service, route));
    services
}

/// Writes the core Services and the KIngress. `ingress` and `services` are the stored ones.
pub async fn apply(
    cluster: &Cluster,
    route: &Route,
    traffic: &[TrafficTarget],
    endpoints: &Endpoints,
    certificates: &Certificates,
    ingress: Option<&Ingress>,
    services: &[Arc<core::Service>],
) -> anyhow::Result<Child<Ingress>> {
    // A name belongs to whoever owns its core Service, so a new tag cannot take the hosts of another Route.
    let applied = apply_core_services(cluster, route, endpoints, certificates, ingress, services).await?;
    let owned = Vec::from_iter(applied.iter().flatten().map(|service| service.name_any()));
    let refusal = applied.into_iter().find_map(Result::err);

    let wanted = desired_ingress(cluster, route, traffic, endpoints, &owned, certificates)?;
    let ingress = cluster.ingresses.apply_child(wanted).await?;
    for stale in services.iter().filter(|service| endpoints.all().all(|endpoint| endpoint.name != service.name_any())) {
        let deleted = cluster.core_services.delete(&**stale).await;
        deleted.with_context(|| format!("cannot delete the Service {:?}", stale.name_any()))?;
    }
    Ok(refusal.map_or(ingress, Err))
}

/// One for each endpoint. `ingress` and `services` are the stored ones.
pub async fn apply_core_services(
    cluster: &Cluster,
    route: &Route,
    endpoints: &Endpoints,
    certificates: &Certificates,
    ingress: Option<&Ingress>,
    services: &[Arc<core::Service>],
) -> anyhow::Result<Vec<Child<core::Service>>> {
    // A class's local gateway takes over only once the KIngress is ready.
    let ready = ingress.filter(|ingress| ingress.is_ready()).and_then(HasConditions::status);
    let gateway = ready
        .and_then(|status| gateway_host(&status.private_load_balancer))
        .or_else(|| services.first()?.spec.as_ref()?.external_name.clone())
        .unwrap_or_else(|| cluster.environment.service_host(SYSTEM_NAMESPACE, INTERNAL_SERVICE));

    let mut writes = Vec::new();
    for endpoint in endpoints.all() {
        let current = services.iter().find(|service| service.name_any() == endpoint.name).map(|service| &**service);
        let has_tls = certificates.covers(endpoint.local_host());
        let service = desired_core_service(route, &endpoint.name, current, &gateway, has_tls)?;
        writes.push(cluster.core_services.apply_child(service));
    }
    stream::iter(writes).buffered(CONCURRENT_WRITES).try_collect().await
}

/// Has only the endpoints whose names are in `owned`.
fn desired_ingress(
    cluster: &Cluster,
    route: &Route,
    targets: &[TrafficTarget],
    endpoints: &Endpoints,
    owned: &[String],
    certificates: &Certificates,
) -> serde_json::Result<Ingress> {
    let namespace = route.namespace().unwrap_or_default();
    let split = |target: &TrafficTarget, percent: i64| Split {
        revision: target.revision().unwrap_or_default().into(),
        percent: percent.clamp(0, 100) as u8,
    };
    let shares =
        targets.iter().map(|target| split(target, target.percent.unwrap_or(0))).filter(|split| split.percent > 0);
    let tagged =
        targets.iter().filter_map(|target| Some((target.tag()?, endpoints.tagged.get(target.tag()?)?, target)));
    let tags = tagged.clone().map(|(name, endpoint, target)| Tag {
        name: name.into(),
        revision: target.revision().unwrap_or_default().into(),
        hidden: endpoint.is_hidden,
    });
    let main = (&endpoints.main, shares.collect(), Tagging::Among(tags.collect()));
    let tagged = tagged.map(|(name, endpoint, target)| (endpoint, vec![split(target, 100)], Tagging::Own(name.into())));
    let routes_by_tag = cluster.config().features.routes_by_tag;

    let (mut rules, mut traffic) = (Vec::new(), Vec::new());
    let rule = |hosts, visibility| kingress::rule(hosts, visibility, kingress::paths_to_proxy(&namespace, visibility));
    let all = [main].into_iter().chain(tagged);
    for (endpoint, splits, tagging) in all.filter(|(endpoint, ..)| owned.contains(&endpoint.name)) {
        rules.push(rule(endpoint.local_hosts.to_vec(), Visibility::ClusterLocal));
        rules.extend(endpoint.public_host.clone().map(|host| rule(vec![host], Visibility::Public)));
        let hosts = endpoint.local_hosts.iter().chain(&endpoint.public_host).cloned().collect();
        traffic.push(Traffic { hosts, splits, tagging: routes_by_tag.then_some(tagging), ..Traffic::default() });
    }
    let labels = inherit_labels(route, [(keys::ROUTE, route.name_any()), (keys::ROUTE_NAMESPACE, namespace)]);
    kingress::build(cluster, route, labels, rules, &traffic, certificates)
}

/// Makes `NAME.NAMESPACE` resolve to `gateway`, which is the proxy unless the class has a local gateway.
///
/// A label or an annotation that the Route loses stays on `current`: Knative's conformance suite requires it.
fn desired_core_service(
    route: &Route,
    name: &str,
    current: Option<&core::Service>,
    gateway: &str,
    has_tls: bool,
) -> serde_json::Result<core::Service> {
    /// The keys of the labels and annotations that came from the Route. ebb must not apply those of other tools.
    const INHERITED: &str = "ebb.dev/inherited";

    let (mut labels, mut annotations) =
        (inherit_labels(route, [(keys::ROUTE, route.name_any())]), route.annotations().clone());
    if let Some(current) = current {
        let inherited = current.annotations().get(INHERITED).and_then(|json| serde_json::from_str(json).ok());
        let inherited: [Vec<String>; 2] = inherited.unwrap_or_default();
        for ((wanted, found), keys) in
            [(&mut labels, current.labels()), (&mut annotations, current.annotations())].into_iter().zip(inherited)
        {
            for (key, value) in keys.iter().filter_map(|key| found.get_key_value(key)) {
                wanted.entry(key.clone()).or_insert_with(|| value.clone());
            }
        }
    }
    // On a core Service this label is the user's to set.
    labels.retain(|key, _| !keys::VISIBILITY.contains(key));
    annotations.remove(INHERITED);
    let inherited = [&labels, &annotations].map(|entries| Vec::from_iter(entries.keys()));
    annotations.insert(INHERITED.into(), json!(inherited).to_string());
    let mut ports = vec![json!({"name": "http2", "port": 80, "protocol": "TCP", "appProtocol": "kubernetes.io/h2c"})];
    ports.extend(has_tls.then(|| json!({"name": "https", "port": 443, "protocol": "TCP"})));
    let spec = serde_json::from_value(json!({"type": "ExternalName", "externalName": gateway, "ports": ports}))?;
    Ok(core::Service { metadata: child_of(route, name, labels, annotations), spec, status: None })
}
