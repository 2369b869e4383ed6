//! The cluster-local names, for which a cluster has DNS.

use std::{net::SocketAddr, sync::Arc};

use ebb_kube::{Key, Summaries};
use k8s_openapi::api::core::v1::Service;

pub struct LocalNames {
    /// Each Route has a Kubernetes Service for each of its cluster-local names.
    pub services: Arc<Summaries<Service, ()>>,
    cluster_domain: String,
    proxy_address: SocketAddr,
}

impl LocalNames {
    pub fn new(cluster_domain: String, proxy_address: SocketAddr) -> Self {
        Self { services: Arc::new(Summaries::new(|_| ())), cluster_domain, proxy_address }
    }

    fn hosts_of(&self, service: &Key) -> [String; 3] {
        let short = format!("{}.{}", service.name, service.namespace);
        [format!("{short}.svc.{}", self.cluster_domain), format!("{short}.svc"), short]
    }

    /// The address at which a component reaches `host`, if that is a cluster-local name.
    pub fn resolve(&self, host: &str) -> Option<SocketAddr> {
        let host = host.to_lowercase();
        let mut labels = host.split('.');
        let (name, namespace) = labels.next().zip(labels.next())?;
        let service = Key::new(namespace, name);
        let is_local = self.services.get(&service).is_some() && self.hosts_of(&service).contains(&host);
        is_local.then_some(self.proxy_address)
    }

    /// The lines of a hosts file that map every cluster-local name to `address`.
    pub fn hosts_lines(&self, address: &str) -> String {
        let line = |service: Key| format!("{address} {}\n", self.hosts_of(&service).join(" "));
        let mut lines: Vec<_> = self.services.keys().into_iter().map(line).collect();
        lines.sort();
        lines.concat()
    }
}
