//! What every reconciler reads.

use std::sync::Arc;

use ebb_kube::Cluster;
use ebb_link_server::LinkServer;
use ebb_plugins::Plugins;
use ebb_telemetry::Reconciles;

pub struct Context {
    pub cluster: Arc<Cluster>,
    pub links: Arc<LinkServer>,
    pub plugins: Arc<Plugins>,
    pub reconciles: Arc<Reconciles>,
    /// For what a Route asks of the scaling loop.
    pub scaling: Arc<ebb_autoscaler::Context>,
}

impl Context {
    pub fn new(cluster: Arc<Cluster>, plugins: Arc<Plugins>) -> Arc<Self> {
        let (links, reconciles) = (LinkServer::new(&cluster), Arc::<Reconciles>::default());
        let scaling = ebb_autoscaler::Context {
            cluster: cluster.clone(),
            links: links.clone(),
            plugins: plugins.clone(),
            reconciles: reconciles.clone(),
            warmups: Default::default(),
        };
        Arc::new(Self { cluster, links, plugins, reconciles, scaling: Arc::new(scaling) })
    }
}
