//! Gives each revision with a concurrency limit to one of the ready proxies. All reach the same answer alone.

use std::{cmp::Reverse, collections::HashMap, net::SocketAddr, sync::Arc};

use ebb_api::{names, pod::Pod};
use kube::ResourceExt;

use crate::{
    Proxy,
    backend::{Backend, Rivals},
    descriptors::Descriptors,
    endpoint::Endpoint,
    handover,
};

pub struct Peers {
    own_name: String,
    /// By name, this proxy included.
    ready: HashMap<String, Arc<Endpoint>>,
    /// Also those that are starting or stopping, since they may have requests.
    rivals: Option<Rivals>,
}

impl Peers {
    pub fn new(own_name: String) -> Self {
        Self { own_name, ready: HashMap::new(), rivals: None }
    }

    pub fn follow(&mut self, system: &[Arc<Pod>], port: u16, proxy: &Proxy) {
        let proxies = system.iter().filter(|pod| pod.is_component("proxy") && !pod.has_ended());
        let others = proxies.clone().filter(|pod| pod.name_any() != self.own_name);
        self.rivals = handover::rivals(others.filter_map(|pod| Some(SocketAddr::new(pod.status.ip?, port))));
        let ready = proxies.clone().filter(|pod| pod.is_ready()).filter_map(|pod| {
            let address = SocketAddr::new(pod.status.ip?, port);
            let known = self.ready.get(&pod.name_any()).filter(|known| known.is_at(address));
            Some((pod.name_any(), known.cloned().unwrap_or_else(|| Endpoint::new(address))))
        });
        self.ready = ready.collect();
        proxy.backends.read().values().for_each(|backend| self.assign(backend));
        // Last, so that nobody asks this proxy to yield while it believes itself alone.
        *proxy.peers.write() = proxies.filter_map(|pod| pod.status.ip).collect();
    }

    /// By rendezvous hashing, so that a proxy that comes or goes moves only its own share.
    pub fn assign(&self, backend: &Arc<Backend>) {
        if backend.settings.limit.is_some() {
            let mut ranked = Vec::from_iter(&self.ready);
            ranked.sort_by_cached_key(|(name, _)| Reverse(names::hash(format!("{name} {}", backend.uid))));
            let seniors = ranked.into_iter().take_while(|(name, _)| **name != self.own_name);
            backend.set_peers(seniors.map(|(_, endpoint)| endpoint.clone()).collect(), self.rivals.clone());
        }
    }

    pub fn sweep(&self, descriptors: &Descriptors) {
        self.ready.values().for_each(|peer| peer.sweep(descriptors));
    }
}
