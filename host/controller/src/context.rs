//! What the reconcilers are given.

use std::{
    collections::{BTreeSet, HashMap},
    ops::Deref,
    sync::Arc,
};

use ebb_api::status::Condition;
use ebb_kube::{Cluster, Key, dynamic::Subscription};
use ebb_link_server::LinkServer;
use ebb_plugins::Plugins;
use ebb_telemetry::ReconcileMetrics;
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::{rollout_meters::RolloutMeters, status_throttle::StatusThrottle};

/// Lives as long as the controller.
pub struct Context {
    pub cluster: Arc<Cluster>,
    pub links: Arc<LinkServer>,
    pub plugins: Arc<Plugins>,
    pub reconciles: Arc<ReconcileMetrics>,
    /// Through this, a Route requests pods from the scaling loop.
    pub scaling: Arc<ebb_autoscaler::Context>,
    pub rollout_meters: RolloutMeters,
    /// When this replica started. It knows nothing of what the proxies reported earlier.
    pub started: Timestamp,
    /// The Configurations that wait for the rest of a backup, which any Route in their namespace may be part of.
    pub awaiting_restore: Mutex<BTreeSet<Key>>,
    /// By namespace: why no shared runner is up there.
    pub runner_problems: Mutex<HashMap<String, Condition>>,
    /// By namespace: the setting for the runner's memory limit, and what a quota or a LimitRange has left of it. An entry
    /// outlasts a runner that was too small for its revisions, or they would ask for it again.
    pub runner_memory: Mutex<HashMap<String, (u64, u64)>>,
}

impl Context {
    pub fn new(cluster: Arc<Cluster>, plugins: Arc<Plugins>, started: Timestamp) -> Arc<Self> {
        let (links, reconciles) = (LinkServer::new(&cluster), Arc::<ReconcileMetrics>::default());
        let scaling = Arc::new(ebb_autoscaler::Context {
            cluster: cluster.clone(),
            links: links.clone(),
            plugins: plugins.clone(),
            reconciles: reconciles.clone(),
            warmups: Default::default(),
        });
        Arc::new(Self {
            cluster,
            links,
            plugins,
            reconciles,
            scaling,
            rollout_meters: RolloutMeters::default(),
            started,
            awaiting_restore: Mutex::default(),
            runner_problems: Mutex::default(),
            runner_memory: Mutex::default(),
        })
    }
}

/// One reconcile of one object.
pub struct Reconciliation<'a> {
    pub context: &'a Context,
    pub now: Timestamp,
    /// Reads kinds that have no cache in [`Cluster`], and queues the item again when what was read changes.
    pub subscription: Subscription,
    pub throttle: StatusThrottle,
}

impl Deref for Reconciliation<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}
