//! Looks up the hosts, backends and certificates of a KIngress, to make a plugin's input.

use std::collections::BTreeMap;

use ebb_api::{
    ingress::{self as api, Ingress, TRAFFIC, Upstream},
    status::Condition,
};
use ebb_kube::{Cluster, Key, dynamic::Subscription, indexes::host_key};
use ebb_plugins::classes::{
    Setup,
    kingress::{self, Findings, ServicePort, backend_key},
};
use ebb_sandbox::ingress::{Kingress, ObjectName};
use kube::ResourceExt;

use crate::{
    backends::{self, Resolved},
    certificates,
    context::Context,
};

pub struct Prepared {
    pub kingress: Kingress,
    /// What a probe must get back from the probe paths.
    pub hash: String,
    /// Where the proxy finds each backend that is a plain Service, by `Backend::id`.
    pub upstreams: BTreeMap<String, Upstream>,
    /// Why something was left out.
    pub failure: Option<Condition>,
}

pub fn key(name: &ObjectName) -> Key {
    Key::new(&name.namespace, &name.name)
}

/// Of the KIngresses that name a host, the oldest owns it.
fn host_owner(cluster: &Cluster, host: &str, visibility: api::Visibility) -> Option<Key> {
    let with_host = cluster.ingresses.by_index(&host_key(host, visibility)).into_iter();
    with_host.map(|ingress| (ingress.creation_timestamp(), Key::of(&*ingress))).min().map(|(_, key)| key)
}

pub async fn prepare(
    context: &Context,
    subscription: &Subscription,
    ingress: &Ingress,
    setup: Option<&Setup>,
) -> Prepared {
    let (key, is_generated) = (Key::of(ingress), ingress.annotations().contains_key(TRAFFIC));
    let wants_endpoints = setup.is_some_and(|setup| setup.needs.endpoints);
    let (mut findings, mut upstreams, mut failures) = (Findings::default(), BTreeMap::new(), Vec::new());
    for rule in &ingress.spec.rules {
        for host in &rule.hosts {
            if let Some(owner) = host_owner(&context.cluster, host, rule.visibility).filter(|owner| *owner != key) {
                let message = format!("The host {host} already belongs to {owner}; rename one of the two.");
                failures.push(Condition::failed("DomainConflict", message));
                findings.foreign_hosts.insert(host_key(host, rule.visibility));
            }
        }
        for (_, backend) in Vec::from_iter(rule.http.paths.iter().flat_map(api::HttpPath::shares)) {
            match backends::resolve(context, subscription, backend, wants_endpoints).await {
                Ok(found) if is_generated && found.is_external_name => {
                    failures.push(external_name(backend));
                    findings.forbidden_backends.insert(backend_key(backend));
                }
                Ok(Resolved { port, upstream, endpoints, .. }) => {
                    findings
                        .backends
                        .insert(backend_key(backend), ServicePort { number: port, h2c: upstream.h2c, endpoints });
                    upstreams.extend((!backend.is_proxy()).then(|| (backend.id(), upstream)));
                }
                Err(condition) => failures.push(condition),
            }
        }
    }
    for entry in &ingress.spec.tls {
        let secret = Key::new(&entry.secret_namespace, &entry.secret_name);
        if let Err(condition) = certificates::read(subscription, &secret).await {
            failures.push(condition);
            findings.unusable_secrets.insert(secret);
        }
    }
    let hash = kingress::hash(ingress, setup.map(|setup| &setup.configuration));
    let kingress = kingress::convert(ingress, &hash, &findings);
    Prepared { kingress, hash, upstreams, failure: failures.into_iter().next() }
}

/// An ExternalName would let a tenant make the proxy or a gateway connect anywhere. It is allowed in a KIngress that
/// is written by hand, which only an operator can do.
fn external_name(backend: &api::Backend) -> Condition {
    let (namespace, name) = (&backend.service_namespace, &backend.service_name);
    let message = format!("The Service {namespace}/{name} is an ExternalName, which could lead out of the namespace.");
    Condition::failed("BackendForbidden", message)
}
