//! What the scaling loop shares with the rest of the controller.

use std::sync::Arc;

use ebb_kube::Cluster;
use ebb_link_server::LinkServer;
use ebb_plugins::Plugins;
use ebb_telemetry::ReconcileMetrics;

use crate::warmups::Warmups;

pub struct Context {
    pub cluster: Arc<Cluster>,
    pub links: Arc<LinkServer>,
    pub plugins: Arc<Plugins>,
    pub reconciles: Arc<ReconcileMetrics>,
    pub warmups: Warmups,
}
