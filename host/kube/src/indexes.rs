//! The keys under which the caches of [`Cluster`](crate::Cluster) index their objects.

use ebb_api::{
    domains::DomainMapping,
    faults::Faults,
    ingress::{EBB_CLASS, Ingress, Visibility},
    rollout::PodLimits,
    routing::path_rules,
    serving::Route,
};
use kube::ResourceExt;

use crate::{Key, Kind};

pub fn by_label(object: &impl Kind, label: &str) -> Vec<Key> {
    Key::from_label(object, label).into_iter().collect()
}

/// What a Route asks for, what it serves, and the Revisions whose pods its rollouts may limit.
pub fn targets(route: &Route) -> Vec<Key> {
    let served = route.status.iter().flat_map(|status| &status.routing.traffic);
    let names =
        route.spec.traffic.iter().chain(served).filter_map(|target| target.revision().or(target.configuration()));
    let limits = PodLimits::of(route);
    names.chain(limits.0.keys().map(String::as_str)).map(|name| Key::of(route).sibling(name)).collect()
}

/// The Routes that a DomainMapping names, and the ClusterDomainClaim that it needs.
pub fn of_mapping(mapping: &DomainMapping) -> Vec<Key> {
    let paths = path_rules(mapping.annotations(), &Faults::default().root());
    let names = paths.iter().map(|path| &path.service).chain([&mapping.spec.target.name]);
    names.map(|name| Key::of(mapping).sibling(name)).chain([Key::new("", mapping.name_any())]).collect()
}

/// Each host of a KIngress, and its namespace with an empty name if it [`needs_proxy_service`].
pub fn of_ingress(ingress: &Ingress) -> Vec<Key> {
    let hosts =
        ingress.spec.rules.iter().flat_map(|rule| rule.hosts.iter().map(|host| host_key(host, rule.visibility)));
    hosts.chain(needs_proxy_service(ingress).then(|| Key::of(ingress).sibling(""))).collect()
}

pub fn host_key(host: &str, visibility: Visibility) -> Key {
    Key::new(if visibility == Visibility::Public { "/public" } else { "/local" }, host)
}

/// Whether a gateway sends this KIngress's requests to ebb's proxies, through a Service in its namespace.
pub fn needs_proxy_service(ingress: &Ingress) -> bool {
    ingress.classes().iter().any(|class| *class != EBB_CLASS)
        && ingress.paths().flat_map(|path| &path.splits).any(|split| split.is_proxy())
}
