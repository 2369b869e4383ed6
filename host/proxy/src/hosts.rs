//! The table of hosts. If two KIngresses name the same host, the older one gets it.

mod aliases;
mod revisions;
mod virtual_host;
mod weighted;

use std::{collections::HashMap, sync::Arc};

use ebb_kube::Key;
use http::request;
use revisions::{Revisions, TagHeaders};
use virtual_host::VirtualHost;
pub use virtual_host::{ResolvedIngress, SplitTarget};

use crate::{
    affinity::Session, backend::Backend, descriptors::Descriptors, endpoint::Endpoint, error::RequestError,
    listener_role::ListenerRole, pod_index::PodIndex, trust::Trust, upload::OutgoingRequest,
};

#[derive(Default)]
pub struct HostTable {
    /// This and `pods` are kept with the hosts, so that a request takes only one lock.
    pub trust: Trust,
    pub pods: PodIndex,
    /// By name. Each list is sorted by [`VirtualHost::rank`].
    virtual_hosts: HashMap<String, Vec<VirtualHost>>,
    /// Each KIngress's hosts, and whether they are public.
    by_ingress: HashMap<Key, Vec<(String, bool)>>,
    /// The plain Services of the KIngresses that have any.
    services: HashMap<Key, Vec<Arc<Endpoint>>>,
}

pub enum Destination {
    Revision(Arc<Backend>),
    Service { endpoint: Arc<Endpoint>, h2c: bool },
}

pub struct Choice<'a> {
    pub destination: Destination,
    pub tag_headers: TagHeaders,
    /// Those of the Route that an alias leads to. A plain Service has none.
    pub revisions: Option<&'a Revisions>,
    pub session: Option<Session>,
}

impl HostTable {
    /// One name may be both cluster-local and public, as `shop.app` could.
    pub fn find(&self, host: &str, role: ListenerRole) -> Option<&VirtualHost> {
        match role {
            // A host of another class must pass that class's gateway.
            ListenerRole::Public => self.winner(host, true).filter(|virtual_host| virtual_host.is_direct),
            ListenerRole::Gateway => self.winner(host, true),
            _ => self.winner(host, false).or_else(|| self.find(host, ListenerRole::Public)),
        }
    }

    pub fn choose<'a>(
        &'a self,
        target: &'a SplitTarget,
        request: &request::Parts,
        is_public: bool,
    ) -> Result<Choice<'a>, RequestError> {
        let target = match target {
            SplitTarget::Aliases(aliases) => {
                self.main_target(aliases.host(request)?).ok_or(RequestError::NoAliasTarget)?
            }
            target => target,
        };
        match target {
            SplitTarget::Revisions(revisions) => {
                let affinity = revisions.rules.as_ref().and_then(|route| route.rules.affinity.as_ref());
                let session = affinity.and_then(|affinity| Session::of(affinity, &request.headers));
                let chosen = revisions.choose(&request.headers, is_public, session.map(|session| session.key));
                let (backend, tag_headers) = chosen.ok_or(RequestError::NoRevision)?;
                Ok(Choice {
                    destination: Destination::Revision(backend),
                    tag_headers,
                    revisions: Some(revisions),
                    session,
                })
            }
            SplitTarget::Service { endpoint, h2c } => {
                let destination = Destination::Service { endpoint: endpoint.clone(), h2c: *h2c };
                Ok(Choice { destination, tag_headers: TagHeaders::default(), revisions: None, session: None })
            }
            SplitTarget::Aliases(_) | SplitTarget::Missing => Err(RequestError::NoBackend),
        }
    }

    /// The revision for a request that was routed to `old`, if its host no longer leads to `old`.
    ///
    /// Only a revision of the same Configuration is taken, and only if its NetworkPolicies admit whoever `old` admits.
    /// So it does not matter who sent the request or on which listener, which the owner of a queue does not know.
    pub fn successor(&self, host: &str, request: &OutgoingRequest, old: &Arc<Backend>) -> Option<Arc<Backend>> {
        let (affinity, request) = (request.affinity, &request.head);
        [true, false].into_iter().find_map(|is_public| {
            let target = match &self.winner(host, is_public)?.path(request)?.choose()?.target {
                SplitTarget::Aliases(aliases) => self.main_target(aliases.host_after_rewrite(request))?,
                target => target,
            };
            let SplitTarget::Revisions(revisions) = target else { return None };
            let (new, _) = revisions.choose(&request.headers, true, affinity)?;
            let is_sibling =
                new.key.namespace == old.key.namespace && new.labels.configuration == old.labels.configuration;
            let [before, after] = [old, &new].map(|backend| backend.isolation.read().clone());
            let admits_caller = after.is_none_or(|after| before.is_some_and(|before| after.admits_all_of(&before)));
            (is_sibling && admits_caller && !revisions.lead_to(old, &request.headers)).then_some(new)
        })
    }

    fn main_target(&self, local_host: &str) -> Option<&SplitTarget> {
        self.winner(local_host, false)?.main_target()
    }

    /// Replaces one KIngress's hosts. Returns the other KIngresses that name any of its old or new hosts.
    pub fn set(&mut self, key: &Key, ingress: Option<ResolvedIngress>) -> Vec<Key> {
        let mut conflicting = Vec::new();
        for (host, _) in self.by_ingress.remove(key).unwrap_or_default() {
            let Some(virtual_hosts) = self.virtual_hosts.get_mut(&host) else { continue };
            virtual_hosts.retain(|virtual_host| virtual_host.ingress != *key);
            conflicting.extend(virtual_hosts.iter().map(|virtual_host| virtual_host.ingress.clone()));
            if virtual_hosts.is_empty() {
                self.virtual_hosts.remove(&host);
            }
        }
        self.services.remove(key);
        let Some((virtual_hosts, services)) = ingress.map(ResolvedIngress::virtual_hosts) else { return conflicting };
        self.services.extend((!services.is_empty()).then(|| (key.clone(), services)));
        for (host, virtual_host) in virtual_hosts {
            self.by_ingress.entry(key.clone()).or_default().push((host.clone(), virtual_host.is_public));
            let ranked = self.virtual_hosts.entry(host).or_default();
            conflicting.extend(ranked.iter().map(|other| other.ingress.clone()).filter(|other| other != key));
            ranked.insert(ranked.partition_point(|other| other.rank() <= virtual_host.rank()), virtual_host);
        }
        conflicting
    }

    /// Why some host of a KIngress is not served.
    pub fn refusal(&self, key: &Key) -> Option<String> {
        self.by_ingress.get(key)?.iter().find_map(|(host, is_public)| {
            let winner = &self.winner(host, *is_public)?.ingress;
            (winner != key).then(|| format!("the host {host} already belongs to {winner}; rename one of the two"))
        })
    }

    /// Closes the connections to plain Services that have been idle for too long.
    pub fn close_idle(&self, descriptors: &Descriptors) {
        self.services.values().flatten().for_each(|service| service.close_idle(descriptors));
    }

    fn winner(&self, host: &str, is_public: bool) -> Option<&VirtualHost> {
        self.virtual_hosts.get(host)?.iter().find(|virtual_host| virtual_host.is_public == is_public)
    }
}
