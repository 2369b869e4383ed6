//! What is kept of an item from one reconciliation to the next.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use ebb_kube::dynamic::{KindName, Subscription};
use tokio::time::Instant;

use crate::{probe::Prober, translation::Translation};

/// How long a deleted owner's objects are still watched for. One that was written just before the deletion may take
/// this long to show in a watch.
const CLEANUP_PERIOD: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct ItemState {
    /// Keeps the last reconciliation's watches running.
    pub subscription: Option<Arc<Subscription>>,
    /// Every kind in which the item may own objects.
    pub kinds: BTreeSet<KindName>,
    deleted_at: Option<Instant>,
    /// By class.
    pub translations: BTreeMap<String, Arc<Translation>>,
    pub prober: Option<Arc<Prober>>,
    /// Since when the gateway rejects one of the objects.
    pub rejected_since: Option<Instant>,
    /// Since when the first status of a new KIngress is being held back.
    pub first_status_held_since: Option<Instant>,
}

impl ItemState {
    /// If the owner has been deleted, returns when to look for its objects one last time.
    pub fn record_owner(&mut self, exists: bool, now: Instant) -> Option<Duration> {
        self.deleted_at = (!exists).then(|| self.deleted_at.unwrap_or(now));
        (!exists && !self.is_finished(now)).then_some(CLEANUP_PERIOD)
    }

    /// Whether the owner has been deleted, and no more of its objects can appear.
    pub fn is_finished(&self, now: Instant) -> bool {
        self.deleted_at.is_some_and(|deleted_at| self.kinds.is_empty() || now - deleted_at >= CLEANUP_PERIOD)
    }
}
