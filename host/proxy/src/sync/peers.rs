//! Gives each revision with a concurrency limit to one of the ready proxies. All reach the same answer alone.

use std::{collections::HashMap, net::SocketAddr, sync::Arc};

use ebb_api::{names, pod::Pod};
use kube::ResourceExt;

use crate::{Proxy, backend::Backend, endpoint::Endpoint};

pub struct Peers {
    own_name: String,
    /// By name, this proxy included.
    ready: HashMap<String, Arc<Endpoint>>,
}

impl Peers {
    pub fn new(own_name: String) -> Self {
        Self { own_name, ready: HashMap::new() }
    }

    pub fn follow(&mut self, system: &[Arc<Pod>], port: u16, proxy: &Proxy) {
        let proxies = system.iter().filter(|pod| pod.is_component("proxy") && !pod.has_ended());
        *proxy.peers.write() = proxies.clone().filter_map(|pod| pod.status.ip).collect();
        let ready = proxies.filter(|pod| pod.is_ready()).filter_map(|pod| {
            let address = SocketAddr::new(pod.status.ip?, port);
            let known = self.ready.get(&pod.name_any()).filter(|known| known.is_at(address));
            Some((pod.name_any(), known.cloned().unwrap_or_else(|| Endpoint::new(address))))
        });
        self.ready = ready.collect();
        proxy.backends.read().values().for_each(|backend| self.assign(backend));
    }

    /// By rendezvous hashing, so that a proxy that comes or goes moves only its own share.
    pub fn assign(&self, backend: &Backend) {
        if backend.settings.limit.is_some() {
            let owner = self.ready.iter().max_by_key(|(name, _)| names::hash(format!("{name} {}", backend.uid)));
            backend.set_owner(owner.filter(|(name, _)| **name != self.own_name).map(|(_, endpoint)| endpoint.clone()));
        }
    }

    pub fn sweep(&self) {
        self.ready.values().for_each(|peer| peer.sweep());
    }
}
