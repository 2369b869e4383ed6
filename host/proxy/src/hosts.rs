//! Which KIngress answers for each host. Of two that claim one host, the older has it.

mod claim;
mod revisions;

use std::{collections::HashMap, sync::Arc};

use claim::Claim;
pub use claim::{Parts, Target};
use ebb_kube::Key;
use ebb_link::proxy::Trust;
use http::{HeaderMap, request};
use revisions::Marks;

use crate::{backend::Backend, descriptors::Descriptors, endpoint::Endpoint, listener::Side, refusal::Refusal};

#[derive(Default)]
pub struct Hosts {
    /// Here, so that a request takes one lock.
    pub trust: Trust,
    /// Each list is in order of rank.
    claims: HashMap<String, Vec<Claim>>,
    /// Each KIngress's hosts, and whether they are public.
    by_ingress: HashMap<Key, Vec<(String, bool)>>,
    /// The plain Services of the KIngresses that have any.
    services: HashMap<Key, Vec<Arc<Endpoint>>>,
}

pub enum Destination {
    Revision(Arc<Backend>),
    Service { endpoint: Arc<Endpoint>, h2c: bool },
}

impl Hosts {
    /// One name may be both cluster-local and public, as `shop.app` could.
    pub fn find(&self, host: &str, side: Side) -> Option<&Claim> {
        match side {
            // A host of another class must pass that class's gateway.
            Side::Public => self.holder(host, true).filter(|claim| claim.is_direct),
            Side::Gateway => self.holder(host, true),
            _ => self.holder(host, false).or_else(|| self.find(host, Side::Public)),
        }
    }

    pub fn follow(
        &self,
        target: &Target,
        headers: &HeaderMap,
        is_public: bool,
    ) -> Result<(Destination, Marks), Refusal> {
        match self.resolve(target).ok_or(Refusal::UnknownHost)? {
            Target::Revisions(revisions) => {
                let (backend, marks) = revisions.choose(headers, is_public).ok_or(Refusal::NoRevision)?;
                Ok((Destination::Revision(backend), marks))
            }
            Target::Service { endpoint, h2c } => {
                Ok((Destination::Service { endpoint: endpoint.clone(), h2c: *h2c }, Marks::default()))
            }
            Target::Alias(_) | Target::Missing => Err(Refusal::NoBackend),
        }
    }

    /// Where a request goes now that was routed to `old`, if its host no longer leads there.
    ///
    /// Only a revision of the same Configuration is taken. So it does not matter on which listener the request came,
    /// which the owner of a queue does not know.
    pub fn successor(&self, host: &str, request: &request::Parts, old: &Arc<Backend>) -> Option<Arc<Backend>> {
        [true, false].into_iter().find_map(|is_public| {
            let target = &self.holder(host, is_public)?.path(request)?.choose()?.target;
            let Target::Revisions(revisions) = self.resolve(target)? else { return None };
            let (new, _) = revisions.choose(&request.headers, true)?;
            let is_sibling =
                new.key.namespace == old.key.namespace && new.labels.configuration == old.labels.configuration;
            (is_sibling && !revisions.lead_to(old, &request.headers)).then_some(new)
        })
    }

    fn resolve<'a>(&'a self, target: &'a Target) -> Option<&'a Target> {
        match target {
            Target::Alias(host) => self.holder(host, false)?.main_target(),
            target => Some(target),
        }
    }

    /// Replaces one KIngress's hosts. Returns the other KIngresses that claim any of the old or the new.
    pub fn set(&mut self, key: &Key, parts: Option<Parts>) -> Vec<Key> {
        let mut rivals = Vec::new();
        for (host, _) in self.by_ingress.remove(key).unwrap_or_default() {
            let Some(claims) = self.claims.get_mut(&host) else { continue };
            claims.retain(|claim| claim.ingress != *key);
            rivals.extend(claims.iter().map(|claim| claim.ingress.clone()));
            if claims.is_empty() {
                self.claims.remove(&host);
            }
        }
        self.services.remove(key);
        let Some((claims, services)) = parts.map(Parts::claims) else { return rivals };
        self.services.extend((!services.is_empty()).then(|| (key.clone(), services)));
        for (host, claim) in claims {
            self.by_ingress.entry(key.clone()).or_default().push((host.clone(), claim.is_public));
            let claims = self.claims.entry(host).or_default();
            rivals.extend(claims.iter().map(|claim| claim.ingress.clone()).filter(|rival| rival != key));
            claims.insert(claims.partition_point(|other| other.rank() <= claim.rank()), claim);
        }
        rivals
    }

    /// Why some host of a KIngress is not served.
    pub fn refusal(&self, key: &Key) -> Option<String> {
        self.by_ingress.get(key)?.iter().find_map(|(host, is_public)| {
            let holder = &self.holder(host, *is_public)?.ingress;
            (holder != key).then(|| format!("the host {host} already belongs to {holder}; rename one of the two"))
        })
    }

    /// Closes the connections to plain Services that have been idle for too long.
    pub fn sweep(&self, descriptors: &Descriptors) {
        self.services.values().flatten().for_each(|service| service.sweep(descriptors));
    }

    fn holder(&self, host: &str, is_public: bool) -> Option<&Claim> {
        self.claims.get(host)?.iter().find(|claim| claim.is_public == is_public)
    }
}
