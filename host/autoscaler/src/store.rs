//! Holds each revision's entry, and saves the policies' states in the PodAutoscalers at a pace that spares the API server.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use ebb_api::status::HasConditions;
use ebb_kube::{Cluster, Key};
use futures::{StreamExt, stream};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use crate::{clock::Clock, entry::SharedEntry};

const ROUND_INTERVAL: Duration = Duration::from_secs(5);
const WRITE_INTERVAL: Duration = Duration::from_millis(100);

/// A save holds the entry's lock, for which the revision's next decision waits.
const SAVE_TIMEOUT: Duration = Duration::from_secs(5);

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const SHUTDOWN_CONCURRENCY: usize = 16;

pub struct Store {
    cluster: Arc<Cluster>,
    clock: Clock,
    entries: Mutex<HashMap<Key, SharedEntry>>,
    /// The revisions whose policy's state is newer than the stored one.
    unsaved: Mutex<BTreeSet<Key>>,
}

impl Store {
    pub fn new(cluster: Arc<Cluster>, clock: Clock) -> Arc<Self> {
        Arc::new(Self { cluster, clock, entries: Mutex::default(), unsaved: Mutex::default() })
    }

    pub fn get(&self, key: &Key) -> Option<SharedEntry> {
        self.entries.lock().get(key).cloned()
    }

    pub fn get_or_insert(&self, key: &Key) -> SharedEntry {
        self.entries.lock().entry(key.clone()).or_default().clone()
    }

    pub fn remove(&self, key: &Key) {
        self.entries.lock().remove(key);
    }

    pub fn clear(&self) {
        self.entries.lock().clear();
    }

    pub fn save_later(&self, key: &Key) {
        self.unsaved.lock().insert(key.clone());
    }

    pub async fn run(&self) {
        loop {
            sleep(ROUND_INTERVAL).await;
            let keys = std::mem::take(&mut *self.unsaved.lock());
            for key in keys {
                if timeout(SAVE_TIMEOUT, self.save(&key)).await.unwrap_or(true) {
                    self.save_later(&key);
                }
                sleep(WRITE_INTERVAL).await;
            }
        }
    }

    pub async fn save_all(&self) {
        let keys = Vec::from_iter(self.entries.lock().keys().cloned());
        let saves = stream::iter(keys)
            .for_each_concurrent(SHUTDOWN_CONCURRENCY, |key| async move { _ = self.save(&key).await });
        if timeout(SHUTDOWN_TIMEOUT, saves).await.is_err() {
            tracing::warn!("some policies go on from an earlier state, since there was no time to store the latest");
        }
    }

    /// Returns whether to save again in the next round.
    async fn save(&self, key: &Key) -> bool {
        let Some(entry) = self.get(key) else { return false };
        let (entry, autoscalers) = (entry.lock().await, &self.cluster.autoscalers);
        let Some(autoscaler) = autoscalers.get(key).filter(|found| found.uid() == entry.uid) else { return false };
        let mut status = autoscaler.cloned_status();
        entry.state.save_into(&mut status, (self.clock)());
        let written = autoscalers.update_status(&*autoscaler, status).await;
        written.inspect_err(|error| tracing::warn!("cannot store the state of {key}: {error:#}")).is_err()
            || entry.state.shadow.as_ref().is_some_and(|shadow| shadow.differs())
    }
}
