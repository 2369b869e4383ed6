//! What the scaling loop remembers of a standby and of the wake that ends it.

use std::collections::BTreeSet;

use ebb_policy::WAKE_BURST;
use jiff::Timestamp;

use crate::{clock::elapsed, snapshot::Snapshot};

#[derive(Default)]
pub struct StandbyState {
    /// Since when a standby has had no ready pod.
    pub unready_since: Option<Timestamp>,
    /// When the count last rose during a standby.
    pub woke: Option<Timestamp>,
    /// The ids of the pods that were ready in the standby, until they have woken.
    pub sleepers: BTreeSet<String>,
    /// When the first request came after the standby.
    pub first_request: Option<Timestamp>,
    /// The ids of the pods that have become unready in their wake, until they have recovered.
    pub slow: BTreeSet<String>,
}

impl StandbyState {
    /// Whether the requests in flight are those that wake the revision.
    pub fn is_waking(&self, snapshot: &Snapshot) -> bool {
        snapshot.standby().is_some() || self.woke.is_some_and(|woke| elapsed(woke, snapshot.now) < WAKE_BURST)
    }
}
