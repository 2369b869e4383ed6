//! The objects that a Route owns.

use ebb_api::{
    Entries, SYSTEM_NAMESPACE,
    config::Network,
    ingress::{BACKEND, Backend, HttpPath, Ingress, IngressSpec, Paths, Rule, Split, TRAFFIC, Traffic, Visibility},
    keys,
    serving::{Route, TrafficTarget},
};
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::util::intstr::IntOrString};
use kube::ResourceExt;
use serde_json::json;

use super::endpoints::Endpoints;
use crate::{Site, reconcile, write::child_of};

/// In front of the proxy's internal listener.
pub const INTERNAL_SERVICE: &str = "ebb-internal";

/// Has the endpoints whose names are `held`.
pub fn ingress(
    route: &Route,
    targets: &[TrafficTarget],
    endpoints: &Endpoints,
    held: &[&str],
    network: &Network,
) -> serde_json::Result<Ingress> {
    let namespace = route.namespace().unwrap_or_default();
    let split = |target: &TrafficTarget, percent: i64| Split {
        revision: target.revision().unwrap_or_default().into(),
        percent: percent.clamp(0, 100) as u8,
    };
    let shares =
        targets.iter().map(|target| split(target, target.percent.unwrap_or(0))).filter(|split| split.percent > 0);
    let tagged =
        targets.iter().filter_map(|target| Some((endpoints.tagged.get(target.tag()?)?, vec![split(target, 100)])));

    let (mut rules, mut traffic) = (Vec::new(), Vec::new());
    let all = [(&endpoints.main, shares.collect())].into_iter().chain(tagged);
    for (endpoint, splits) in all.filter(|(endpoint, _)| held.contains(&endpoint.name.as_str())) {
        rules.push(rule(endpoint.local_hosts.to_vec(), Visibility::ClusterLocal, &namespace));
        rules.extend(endpoint.public_host.clone().map(|host| rule(vec![host], Visibility::Public, &namespace)));
        traffic.push(Traffic {
            hosts: endpoint.local_hosts.iter().chain(&endpoint.public_host).cloned().collect(),
            splits,
        });
    }

    let mut annotations = route.annotations().clone();
    let class = keys::INGRESS_CLASS.get(route.annotations()).unwrap_or(&network.ingress_class);
    annotations.insert(keys::INGRESS_CLASS.preferred().into(), class.into());
    annotations.insert(TRAFFIC.into(), serde_json::to_string(&traffic)?);
    let labels = reconcile::labels(route, [(keys::ROUTE, route.name_any()), (keys::ROUTE_NAMESPACE, namespace)]);
    Ok(Ingress {
        metadata: child_of(route, &route.name_any(), labels, annotations),
        spec: IngressSpec { rules },
        status: None,
    })
}

fn rule(hosts: Vec<String>, visibility: Visibility, namespace: &str) -> Rule {
    let proxy = Backend {
        service_namespace: namespace.into(),
        service_name: BACKEND.into(),
        service_port: IntOrString::Int(80),
        percent: 100,
        append_headers: Entries::new(),
    };
    Rule { hosts, visibility, http: Paths { paths: vec![HttpPath { splits: vec![proxy] }] } }
}

/// Makes `NAME.NAMESPACE` resolve to the proxy.
pub fn core_service(route: &Route, name: &str, site: &Site) -> serde_json::Result<core::Service> {
    let mut labels = reconcile::labels(route, [(keys::ROUTE, route.name_any())]);
    // On a core Service this label is the user's to set.
    labels.retain(|key, _| !keys::VISIBILITY.contains(key));
    let spec = serde_json::from_value(json!({
        "type": "ExternalName",
        "externalName": site.service_host(SYSTEM_NAMESPACE, INTERNAL_SERVICE),
        "ports": [{"name": "http2", "port": 80, "protocol": "TCP", "appProtocol": "kubernetes.io/h2c"}],
    }))?;
    Ok(core::Service { metadata: child_of(route, name, labels, route.annotations().clone()), spec, status: None })
}
