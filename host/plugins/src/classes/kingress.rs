//! A KIngress as a plugin sees it: with only the hosts and certificates that it can have, and with probe paths.

use std::collections::{HashMap, HashSet};

use ebb_api::{
    Entries,
    ingress::{self as api, BACKEND_PORTS, HASH_HEADER, HASH_OVERRIDE, Ingress, TRAFFIC},
    keys, names,
};
use ebb_kube::{Key, indexes::host_key};
use ebb_sandbox::ingress::{Endpoint, Kingress, ObjectName, Path, Protocol, Rule, Split, Tls, Visibility};
use kube::ResourceExt;

/// What the cluster says of the things that a KIngress names. By default it knows no backend and objects to nothing.
#[derive(Default)]
pub struct Findings {
    /// The hosts that belong to another KIngress, each by its `host_key`.
    pub foreign_hosts: HashSet<Key>,
    /// By [`backend_key`].
    pub backends: HashMap<Key, ServicePort>,
    /// A path with one of these is left out.
    pub forbidden_backends: HashSet<Key>,
    pub unusable_secrets: HashSet<Key>,
}

#[derive(Clone)]
pub struct ServicePort {
    pub number: u16,
    pub h2c: bool,
    pub endpoints: Vec<Endpoint>,
}

pub fn backend_key(backend: &api::Backend) -> Key {
    Key::new(&backend.service_namespace, backend.id())
}

/// What a probe must get back from the probe paths.
///
/// With the plugin's configuration in the hash, a probe shows that a gateway has followed a change of configuration.
/// A KIngress that ebb did not generate keeps Knative's hash, which its author may expect.
pub fn hash(ingress: &Ingress, configuration: Option<&Vec<(String, String)>>) -> String {
    match configuration.filter(|_| ingress.annotations().contains_key(TRAFFIC)) {
        Some(configuration) => names::hash(format!("{} {configuration:?}", ingress.hash())),
        None => ingress.hash(),
    }
}

pub fn convert(ingress: &Ingress, hash: &str, findings: &Findings) -> Kingress {
    let (mut rules, mut taken) = (Vec::new(), findings.foreign_hosts.clone());
    for rule in &ingress.spec.rules {
        let mut hosts = rule.hosts.clone();
        hosts.retain(|host| taken.insert(host_key(host, rule.visibility)));
        let is_forbidden = |(_, backend)| findings.forbidden_backends.contains(&backend_key(backend));
        let allowed = rule.http.paths.iter().filter(|path| !path.shares().any(is_forbidden));
        let mut paths = Vec::from_iter(allowed.map(|path| Path {
            prefix: if path.path.is_empty() { "/".into() } else { path.path.clone() },
            match_headers: path.headers.iter().map(|(name, test)| (name.clone(), test.exact.clone())).collect(),
            rewrite_host: Some(path.rewrite_host.clone()).filter(|host| !host.is_empty()),
            set_headers: entries(&path.append_headers),
            redirect_to_https: ingress.redirects(rule, path),
            splits: path.shares().map(|(percent, backend)| split(backend, percent, findings)).collect(),
        }));
        paths.splice(..0, paths.iter().map(|path| probe_path(path, hash)).collect::<Vec<_>>());
        let visibility =
            if rule.visibility == api::Visibility::Public { Visibility::External } else { Visibility::ClusterLocal };
        rules.extend((!hosts.is_empty() && !paths.is_empty()).then_some(Rule { hosts, visibility, paths }));
    }

    let public = rules.iter().filter(|rule| rule.visibility == Visibility::External);
    let (mut uncovered, mut tls): (Vec<_>, _) = (public.flat_map(|rule| rule.hosts.clone()).collect(), Vec::new());
    for entry in &ingress.spec.tls {
        let secret = Key::new(&entry.secret_namespace, &entry.secret_name);
        if !findings.unusable_secrets.contains(&secret) {
            let hosts = Vec::from_iter(uncovered.extract_if(.., |host| entry.covers(host)));
            tls.extend((!hosts.is_empty()).then(|| Tls { hosts, secret: name(secret) }));
        }
    }

    // These annotations change with each rollout, which must not make the plugin run again.
    let mut annotations = entries(ingress.annotations());
    annotations.retain(|(key, _)| ![TRAFFIC, keys::APPLIED, keys::LAST_MODIFIER, keys::LAST_APPLIED].contains(&&**key));
    let (uid, labels) = (ingress.uid().unwrap_or_default(), entries(ingress.labels()));
    Kingress { name: name(Key::of(ingress)), uid, labels, annotations, rules, tls }
}

fn name(Key { namespace, name }: Key) -> ObjectName {
    ObjectName { namespace, name }
}

fn entries(entries: &Entries) -> Vec<(String, String)> {
    entries.clone().into_iter().collect()
}

/// A backend that is missing keeps its share, which then fails, so that no other backend gets its requests.
fn split(backend: &api::Backend, percent: u8, findings: &Findings) -> Split {
    let ServicePort { number, h2c, endpoints } =
        findings.backends.get(&backend_key(backend)).cloned().unwrap_or_else(|| {
            let number = backend.id().rsplit(':').next().and_then(|port| port.parse().ok()).unwrap_or(80);
            let h2c = backend.is_proxy() && BACKEND_PORTS.iter().any(|port| port.number == number && port.h2c);
            ServicePort { number, h2c, endpoints: Vec::new() }
        });
    Split {
        service: name(Key::new(&backend.service_namespace, &backend.service_name)),
        port: number,
        protocol: if h2c { Protocol::H2c } else { Protocol::Http1 },
        endpoints,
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
