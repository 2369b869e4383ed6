//! What one KIngress says about one host, in the form that requests read.

use std::{collections::HashMap, sync::Arc};

use ebb_api::{
    faults::Faults,
    ingress::{self, HttpPath, Ingress, Traffic, Visibility},
    validation::check_ingress,
};
use ebb_kube::Key;
use http::{HeaderName, HeaderValue, request, uri::Authority};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use rustls::sign::CertifiedKey;

use super::{aliases::Aliases, revisions::Revisions, weighted::choose};
use crate::{access::Restrictions, backend::Backend, endpoint::Endpoint, route_rules::RouteRules};

type Headers = Vec<(HeaderName, HeaderValue)>;

pub struct VirtualHost {
    pub ingress: Key,
    created: Option<Time>,
    pub is_public: bool,
    /// Whether its ingress class has no gateway, so that clients reach the proxy directly.
    pub is_direct: bool,
    pub hash: HeaderValue,
    pub certificate: Option<Arc<CertifiedKey>>,
    paths: Vec<Path>,
}

pub struct Path {
    prefix: String,
    conditions: Headers,
    pub rewrite_host: Option<Authority>,
    pub redirects: bool,
    splits: Vec<(u8, Split)>,
}

pub struct Split {
    pub headers: Headers,
    pub target: SplitTarget,
}

#[derive(Clone)]
pub enum SplitTarget {
    Revisions(Arc<Revisions>),
    /// Whatever some cluster-local hosts lead to.
    Aliases(Arc<Aliases>),
    Service {
        endpoint: Arc<Endpoint>,
        h2c: bool,
    },
    Missing,
}

impl VirtualHost {
    /// Of the virtual hosts with one name, the lowest is served.
    pub fn rank(&self) -> (&Option<Time>, &Key) {
        (&self.created, &self.ingress)
    }

    pub fn path(&self, request: &request::Parts) -> Option<&Path> {
        self.paths.iter().find(|path| {
            request.uri.path().starts_with(&path.prefix)
                && path.conditions.iter().all(|(name, value)| request.headers.get(name) == Some(value))
        })
    }

    /// Where a request goes that matches no particular path.
    pub fn main_target(&self) -> Option<&SplitTarget> {
        Some(&self.paths.last()?.choose()?.target)
    }
}

impl Path {
    pub fn choose(&self) -> Option<&Split> {
        choose(&self.splits)
    }
}

/// A KIngress, and what it refers to.
pub struct ResolvedIngress<'a> {
    pub ingress: &'a Ingress,
    pub backends: &'a HashMap<Key, Arc<Backend>>,
    /// For each entry of `spec.tls`.
    pub certificates: &'a [Option<Arc<CertifiedKey>>],
}

impl ResolvedIngress<'_> {
    /// The virtual hosts by name, and the plain Services that they lead to. An invalid KIngress has none.
    pub fn virtual_hosts(self) -> (Vec<(String, VirtualHost)>, Vec<Arc<Endpoint>>) {
        let (ingress, faults, mut virtual_hosts) = (self.ingress, Faults::default(), Vec::new());
        check_ingress(ingress, &faults.root());
        let (Ok(()), Ok(hash)) = (faults.into_result(), HeaderValue::try_from(ingress.hash())) else {
            return Default::default();
        };
        let upstreams = ingress.upstreams().into_iter();
        let services: HashMap<_, _> =
            upstreams.map(|(id, one)| (id, (Endpoint::for_service(one.clone()), one.h2c))).collect();
        let traffic = ingress.traffic().unwrap_or_default();

        for (rule, host) in ingress.spec.rules.iter().flat_map(|rule| rule.hosts.iter().map(move |host| (rule, host))) {
            let routed = traffic
                .iter()
                .find(|traffic| traffic.hosts.contains(host))
                .map_or(SplitTarget::Missing, |routed| self.target(routed));
            let target = |backend: &ingress::Backend| match services.get(&backend.id()) {
                _ if backend.is_proxy() => routed.clone(),
                Some((endpoint, h2c)) => SplitTarget::Service { endpoint: endpoint.clone(), h2c: *h2c },
                None => SplitTarget::Missing,
            };
            let mut certificates = ingress.spec.tls.iter().zip(self.certificates).filter(|(tls, _)| tls.covers(host));
            let virtual_host = VirtualHost {
                ingress: Key::of(ingress),
                created: ingress.metadata.creation_timestamp.clone(),
                is_public: rule.visibility == Visibility::Public,
                is_direct: ingress.is_direct(),
                hash: hash.clone(),
                certificate: certificates.find_map(|(_, certificate)| certificate.clone()),
                paths: rule.http.paths.iter().map(|one| path(one, ingress.redirects(rule, one), target)).collect(),
            };
            virtual_hosts.push((host.clone(), virtual_host));
        }
        (virtual_hosts, services.into_values().map(|(endpoint, _)| endpoint).collect())
    }

    fn target(&self, traffic: &Traffic) -> SplitTarget {
        let key = Key::of(self.ingress);
        match &traffic.alias {
            Some(host) => Aliases::new(host, &traffic.paths, &key.namespace)
                .map_or(SplitTarget::Missing, |aliases| SplitTarget::Aliases(aliases.into())),
            None => {
                let public = self.ingress.spec.rules.iter().filter(|rule| rule.visibility == Visibility::Public);
                let is_private = !public.flat_map(|rule| &rule.hosts).any(|host| traffic.hosts.contains(host));
                let restrictions = Restrictions::new(self.ingress.annotations(), is_private);
                let backend = |name: &str| self.backends.get(&key.sibling(name)).cloned();
                let rules = RouteRules::new(&key, self.ingress.annotations());
                SplitTarget::Revisions(Revisions::new(traffic, restrictions, rules, backend).into())
            }
        }
    }
}

fn path(path: &HttpPath, redirects: bool, target: impl Fn(&ingress::Backend) -> SplitTarget) -> Path {
    let splits = path.shares().map(|(percent, backend)| {
        (
            percent,
            Split {
                headers: headers(path.append_headers.iter().chain(&backend.append_headers)),
                target: target(backend),
            },
        )
    });
    Path {
        prefix: path.path.clone(),
        conditions: headers(path.headers.iter().map(|(name, test)| (name, &test.exact))),
        rewrite_host: path.rewrite_host.parse().ok(),
        redirects,
        splits: splits.collect(),
    }
}

fn headers<'a>(entries: impl Iterator<Item = (&'a String, &'a String)>) -> Headers {
    entries.filter_map(|(name, value)| name.try_into().ok().zip(value.try_into().ok())).collect()
}
