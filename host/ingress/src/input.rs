//! A KIngress as a plugin sees it: with only the hosts and certificates that it can have, and with probe paths.

use std::collections::{BTreeMap, HashSet};

use ebb_api::{
    Entries,
    ingress::{
        HASH_HEADER, HASH_OVERRIDE, Ingress, TRAFFIC, Upstream, {self as api},
    },
    keys, names,
    status::Condition,
};
use ebb_kube::{Cluster, Key, dynamic::Subscription, indexes::host_key};
use ebb_plugins::classes::Setup;
use ebb_sandbox::ingress::{Kingress, ObjectName, Path, Protocol, Rule, Split, Tls, Visibility};
use kube::ResourceExt;

use super::{backends, certificates};
use crate::context::Context;

pub struct Prepared {
    pub kingress: Kingress,
    /// What its probe paths answer.
    pub hash: String,
    /// Of the plain Services, for the proxy.
    pub upstreams: BTreeMap<String, Upstream>,
    /// Why something was left out.
    pub trouble: Option<Condition>,
}

pub fn name(key: &Key) -> ObjectName {
    ObjectName { namespace: key.namespace.clone(), name: key.name.clone() }
}

pub fn key(name: &ObjectName) -> Key {
    Key::new(&name.namespace, &name.name)
}

/// Of the KIngresses that name a host, the oldest has it.
pub fn holder(cluster: &Cluster, host: &str, visibility: api::Visibility) -> Option<Key> {
    let rivals = cluster.ingresses.related(&host_key(host, visibility)).into_iter();
    rivals.map(|rival| (rival.creation_timestamp(), Key::of(&*rival))).min().map(|(_, key)| key)
}

pub async fn prepare(
    context: &Context,
    subscription: &Subscription,
    ingress: &Ingress,
    setup: Option<&Setup>,
) -> Prepared {
    let (own, is_generated) = (Key::of(ingress), ingress.annotations().contains_key(TRAFFIC));
    let wants_endpoints = setup.is_some_and(|setup| setup.needs.endpoints);
    // With the settings in it, a probe shows that a gateway has followed a change to them. The author of any other
    // KIngress may expect Knative's hash.
    let hash = match setup.filter(|_| is_generated) {
        Some(setup) => names::hash(format!("{} {:?}", ingress.hash(), setup.configuration)),
        None => ingress.hash(),
    };
    let (mut rules, mut upstreams, mut troubles, mut taken) = (Vec::new(), BTreeMap::new(), Vec::new(), HashSet::new());
    for rule in &ingress.spec.rules {
        let mut hosts = rule.hosts.clone();
        hosts.retain(|host| match holder(&context.cluster, host, rule.visibility).filter(|holder| *holder != own) {
            Some(holder) => {
                let message = format!("The host {host} already belongs to {holder}; rename one of the two.");
                troubles.push(Condition::failed("DomainConflict", message));
                false
            }
            None => taken.insert(host_key(host, rule.visibility)),
        });

        let mut paths = Vec::new();
        'paths: for path in &rule.http.paths {
            let mut splits = Vec::new();
            for (percent, backend) in path.shares() {
                let resolved = backends::resolve(context, subscription, backend, wants_endpoints).await;
                let resolved = resolved.map_err(|condition| troubles.push(condition)).ok();
                if is_generated && resolved.as_ref().is_some_and(|found| found.is_external_name) {
                    troubles.push(external_name(backend));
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
        paths.splice(..0, paths.iter().map(|path| for_probes(path, &hash)).collect::<Vec<_>>());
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
            Err(condition) => troubles.push(condition),
        }
    }
    tls.retain(|tls| !tls.hosts.is_empty());

    // These change with each rollout.
    let mut annotations = entries(ingress.annotations());
    annotations.retain(|(key, _)| ![TRAFFIC, keys::APPLIED, keys::LAST_MODIFIER, keys::LAST_APPLIED].contains(&&**key));
    let (uid, labels) = (ingress.uid().unwrap_or_default(), entries(ingress.labels()));
    let kingress = Kingress { name: name(&own), uid, labels, annotations, rules, tls };
    Prepared { kingress, hash, upstreams, trouble: troubles.into_iter().next() }
}

/// A tenant could have the proxy or a gateway connect anywhere. Only an operator writes a KIngress by hand.
fn external_name(backend: &api::Backend) -> Condition {
    let (namespace, name) = (&backend.service_namespace, &backend.service_name);
    let message = format!("The Service {namespace}/{name} is an ExternalName, which could lead out of the namespace.");
    Condition::failed("BackendForbidden", message)
}

fn entries(entries: &Entries) -> Vec<(String, String)> {
    entries.clone().into_iter().collect()
}

/// A backend that is missing keeps its share, which then fails, so that no other gets requests that are not for it.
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

/// The same path for a probe, which it gives the hash of the KIngress.
fn for_probes(path: &Path, hash: &str) -> Path {
    let mut twin = path.clone();
    for (headers, value) in [(&mut twin.match_headers, HASH_OVERRIDE), (&mut twin.set_headers, hash)] {
        headers.retain(|(name, _)| !name.eq_ignore_ascii_case(HASH_HEADER));
        headers.push(("K-Network-Hash".into(), value.into()));
        headers.sort();
    }
    twin
}
