//! A KIngress as a plugin sees it: with only the hosts and certificates that it can have, and with probe paths.

use std::collections::{BTreeMap, HashSet};

use ebb_api::{
    Entries,
    ingress::{self as api, HASH_HEADER, HASH_OVERRIDE, Ingress, TRAFFIC, Upstream},
    keys, names,
    status::Condition,
};
use ebb_kube::{Cluster, Key, dynamic::Subscription, indexes::host_key};
use ebb_plugins::classes::Setup;
use ebb_sandbox::ingress::{Kingress, ObjectName, Path, Protocol, Rule, Split, Tls, Visibility};
use kube::ResourceExt;

use crate::{backends, certificates, context::Context};

pub struct Prepared {
    pub kingress: Kingress,
    /// What a probe must get back from the probe paths.
    pub hash: String,
    /// Where the proxy finds each backend that is a plain Service, by `Backend::id`.
    pub upstreams: BTreeMap<String, Upstream>,
    /// Why something was left out.
    pub failure: Option<Condition>,
}

fn name(key: &Key) -> ObjectName {
    ObjectName { namespace: key.namespace.clone(), name: key.name.clone() }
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
    // With the plugin's configuration in the hash, a probe shows that a gateway has followed a change of configuration.
    // A KIngress that ebb did not generate keeps Knative's hash, which its author may expect.
    let hash = match setup.filter(|_| is_generated) {
        Some(setup) => names::hash(format!("{} {:?}", ingress.hash(), setup.configuration)),
        None => ingress.hash(),
    };
    let (mut rules, mut upstreams, mut failures, mut taken) = (Vec::new(), BTreeMap::new(), Vec::new(), HashSet::new());
    for rule in &ingress.spec.rules {
        let mut hosts = rule.hosts.clone();
        hosts.retain(|host| match host_owner(&context.cluster, host, rule.visibility).filter(|owner| *owner != key) {
            Some(owner) => {
                let message = format!("The host {host} already belongs to {owner}; rename one of the two.");
                failures.push(Condition::failed("DomainConflict", message));
                false
            }
            None => taken.insert(host_key(host, rule.visibility)),
        });

        let mut paths = Vec::new();
        'paths: for path in &rule.http.paths {
            let mut splits = Vec::new();
            for (percent, backend) in path.shares() {
                let resolved = backends::resolve(context, subscription, backend, wants_endpoints).await;
                let resolved = resolved.map_err(|condition| failures.push(condition)).ok();
                if is_generated && resolved.as_ref().is_some_and(|found| found.is_external_name) {
                    failures.push(external_name(backend));
                    continue 'paths;
                }
                upstreams.extend(
                    resolved
                        .as_ref()
                        .filter(|_| !backend.is_proxy())
                        .map(|found| (backend.id(), found.upstream.clone())),
                );
                splits.push(split(backend, percent, resolved));
            }
            paths.push(Path {
                prefix: if path.path.is_empty() { "/".into() } else { path.path.clone() },
                match_headers: path.headers.iter().map(|(name, test)| (name.clone(), test.exact.clone())).collect(),
                rewrite_host: Some(path.rewrite_host.clone()).filter(|host| !host.is_empty()),
                set_headers: entries(&path.append_headers),
                redirect_to_https: ingress.redirects(rule, path),
                splits,
            });
        }
        paths.splice(..0, paths.iter().map(|path| probe_path(path, &hash)).collect::<Vec<_>>());
        let visibility =
            if rule.visibility == api::Visibility::Public { Visibility::External } else { Visibility::ClusterLocal };
        rules.extend((!hosts.is_empty() && !paths.is_empty()).then_some(Rule { hosts, visibility, paths }));
    }

    let public = rules.iter().filter(|rule| rule.visibility == Visibility::External);
    let (mut uncovered, mut tls): (Vec<_>, _) = (public.flat_map(|rule| rule.hosts.clone()).collect(), Vec::new());
    for entry in &ingress.spec.tls {
        let secret = Key::new(&entry.secret_namespace, &entry.secret_name);
        match certificates::read(subscription, &secret).await {
            Ok(_) => tls.push(Tls {
                hosts: uncovered.extract_if(.., |host| entry.covers(host)).collect(),
                secret: name(&secret),
            }),
            Err(condition) => failures.push(condition),
        }
    }
    tls.retain(|tls| !tls.hosts.is_empty());

    // These annotations change with each rollout, which must not make the plugin run again.
    let mut annotations = entries(ingress.annotations());
    annotations.retain(|(key, _)| ![TRAFFIC, keys::APPLIED, keys::LAST_MODIFIER, keys::LAST_APPLIED].contains(&&**key));
    let (uid, labels) = (ingress.uid().unwrap_or_default(), entries(ingress.labels()));
    let kingress = Kingress { name: name(&key), uid, labels, annotations, rules, tls };
    Prepared { kingress, hash, upstreams, failure: failures.into_iter().next() }
}

/// An ExternalName would let a tenant make the proxy or a gateway connect anywhere. It is allowed in a KIngress that
/// is written by hand, which only an operator can do.
fn external_name(backend: &api::Backend) -> Condition {
    let (namespace, name) = (&backend.service_namespace, &backend.service_name);
    let message = format!("The Service {namespace}/{name} is an ExternalName, which could lead out of the namespace.");
    Condition::failed("BackendForbidden", message)
}

fn entries(entries: &Entries) -> Vec<(String, String)> {
    entries.clone().into_iter().collect()
}

/// A backend that is missing keeps its share, which then fails, so that no other backend gets its requests.
fn split(backend: &api::Backend, percent: u8, resolved: Option<backends::Resolved>) -> Split {
    let stated = backend.id().rsplit(':').next().and_then(|port| port.parse().ok());
    Split {
        service: name(&Key::new(&backend.service_namespace, &backend.service_name)),
        port: resolved.as_ref().map(|found| found.port).or(stated).unwrap_or(80),
        protocol: if resolved.as_ref().is_some_and(|found| found.upstream.h2c) {
            Protocol::H2c
        } else {
            Protocol::Http1
        },
        endpoints: resolved.map(|found| found.endpoints).unwrap_or_default(),
        percent,
        set_headers: entries(&backend.append_headers),
    }
}

/// A copy of a path that matches only probes, and sets their header to the hash of the KIngress.
fn probe_path(path: &Path, hash: &str) -> Path {
    let mut probe_path = path.clone();
    for (headers, value) in [(&mut probe_path.match_headers, HASH_OVERRIDE), (&mut probe_path.set_headers, hash)] {
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case(HASH_HEADER));
        headers.push(("K-Network-Hash".into(), value.into()));
        headers.sort();
    }
    probe_path
}
