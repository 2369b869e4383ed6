//! Gives each revision with a concurrency limit to one of the ready proxies, and tells the rate limiter of them. Each
//! proxy computes the same owner.

use std::{cmp::Reverse, collections::HashMap, net::SocketAddr, sync::Arc};

use ebb_api::{names, pod::Pod};
use kube::ResourceExt;

use crate::{
    backend::{AskPeers, Backend},
    descriptors::Descriptors,
    endpoint::Endpoint,
    handover,
    hashing::hash,
    proxy::Proxy,
};

pub struct Peers {
    own_name: String,
    /// By name, this proxy included.
    ready: HashMap<String, Arc<Endpoint>>,
    /// Also asks the proxies that are starting or stopping, since they may have requests.
    ask_peers: Option<AskPeers>,
}

impl Peers {
    pub fn new(own_name: String) -> Self {
        Self { own_name, ready: HashMap::new(), ask_peers: None }
    }

    pub fn update(&mut self, system_pods: &[Arc<Pod>], port: u16, proxy: &Proxy) {
        let proxies = system_pods.iter().filter(|pod| pod.is_component("proxy") && !pod.has_ended());
        let others = proxies.clone().filter(|pod| pod.name_any() != self.own_name);
        self.ask_peers =
            handover::ask_peers(&proxy.tls, others.filter_map(|pod| Some(SocketAddr::new(pod.status.ip?, port))));
        let ready = proxies.filter(|pod| pod.is_ready()).filter_map(|pod| {
            let address = SocketAddr::new(pod.status.ip?, port);
            let known = self.ready.get(&pod.name_any()).filter(|known| known.socket_address() == Some(address));
            Some((pod.name_any(), known.cloned().unwrap_or_else(|| Endpoint::for_peer(address, &proxy.tls))))
        });
        self.ready = ready.collect();
        self.update_rate_limiter(proxy);
        proxy.backends.read().values().for_each(|backend| self.assign(backend));
    }

    /// It has endpoints of its own, since it pauses a proxy that is merely slow.
    fn update_rate_limiter(&self, proxy: &Proxy) {
        let mut candidates = proxy.rate_limiter.proxies.write();
        let known = HashMap::<_, _>::from_iter(
            candidates.drain(..).filter_map(|(_, peer)| Some((peer.as_ref()?.socket_address()?, peer?))),
        );
        candidates.extend(self.ready.iter().map(|(name, peer)| {
            let address = peer.socket_address().filter(|_| *name != self.own_name);
            let endpoint =
                |address| known.get(&address).cloned().unwrap_or_else(|| Endpoint::for_peer(address, &proxy.tls));
            (hash(&[name.as_bytes()]), address.map(endpoint))
        }));
    }

    /// By rendezvous hashing, so that a proxy that comes or goes changes the owner of few revisions.
    pub fn assign(&self, backend: &Arc<Backend>) {
        if backend.settings.limit.is_some() {
            let mut ranked = Vec::from_iter(&self.ready);
            ranked.sort_by_cached_key(|(name, _)| Reverse(names::hash(format!("{name} {}", backend.uid))));
            let preferred = ranked.into_iter().take_while(|(name, _)| **name != self.own_name);
            backend.set_peers(preferred.map(|(_, endpoint)| endpoint.clone()).collect(), self.ask_peers.clone());
        }
    }

    pub fn close_idle(&self, descriptors: &Descriptors) {
        self.ready.values().for_each(|peer| peer.close_idle(descriptors));
    }
}
