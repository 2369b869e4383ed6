//! Tells helpers to put their apps to sleep and to wake them, by the status of each PodAutoscaler. So it does not matter
//! which replica a helper is linked to.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use ebb_api::autoscaling::PodAutoscaler;
use ebb_kube::{Cluster, Key};
use ebb_link::standby::Order;
use parking_lot::Mutex;
use tokio::sync::watch;

pub struct Orders {
    cluster: Weak<Cluster>,
    /// By revision, for those with a helper that can stand by.
    changes: Mutex<HashMap<Key, watch::Sender<()>>>,
}

impl Orders {
    pub fn follow(cluster: &Arc<Cluster>) -> Arc<Self> {
        let orders = Arc::new(Self { cluster: Arc::downgrade(cluster), changes: Mutex::default() });
        let subscriber = orders.clone();
        cluster.autoscalers.subscribe(move |old, new| {
            let Some(key) = new.or(old).map(Key::of) else { return };
            let mut changes = subscriber.changes.lock();
            if changes.get(&key).is_some_and(|helpers| helpers.send(()).is_err() || new.is_none()) {
                changes.remove(&key);
            }
        });
        orders
    }

    /// Closes when the PodAutoscaler is deleted.
    pub fn subscribe(&self, revision: &Key) -> watch::Receiver<()> {
        self.changes.lock().entry(revision.clone()).or_default().subscribe()
    }

    pub fn get(&self, revision: &Key) -> Option<Order> {
        let autoscaler: Arc<PodAutoscaler> = self.cluster.upgrade()?.autoscalers.get(revision)?;
        let status = autoscaler.status.as_ref()?;
        Order::of(status.desired_scale, status.standby.as_ref().map(|standby| &standby.since))
    }
}
