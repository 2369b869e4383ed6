//! The cluster-local names, for which a cluster has DNS.

use std::net::SocketAddr;

use ebb_kube::Key;

use crate::Node;

impl Node {
    fn hosts_of(&self, service: &Key) -> [String; 3] {
        let short = format!("{}.{}", service.name, service.namespace);
        [format!("{short}.svc.{}", self.options.cluster_domain), format!("{short}.svc"), short]
    }

    /// Where a component reaches `host`, if that is such a name.
    pub(crate) fn locate(&self, host: &str) -> Option<SocketAddr> {
        let host = host.to_lowercase();
        let mut labels = host.split('.');
        let (name, namespace) = labels.next().zip(labels.next())?;
        let service = Key::new(namespace, name);
        let is_local = self.services.get(&service).is_some() && self.hosts_of(&service).contains(&host);
        is_local.then_some(self.options.internal_listener)
    }

    /// The lines of a hosts file that lead every such name to `address`.
    pub(crate) fn hosts_lines(&self, address: &str) -> String {
        let line = |service: Key| format!("{address} {}\n", self.hosts_of(&service).join(" "));
        let mut lines: Vec<_> = self.services.all().iter().map(|service| line(Key::of(&**service))).collect();
        lines.sort();
        lines.concat()
    }
}
