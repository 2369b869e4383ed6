//! What the scaling loop remembers of a standby and of the wake that ends it.

use ebb_policy::WAKE_BURST;
use jiff::Timestamp;

use crate::{clock::elapsed, snapshot::Snapshot};

#[derive(Default)]
pub struct StandbyState {
    /// Since when a standby has had no ready pod.
    pub unready_since: Option<Timestamp>,
    /// When the count last rose during a standby.
    pub woke: Option<Timestamp>,
    /// The id of the pod that is in standby, until it has woken.
    pub pod: Option<String>,
    /// When that pod first had a request after its standby.
    pub first_request: Option<Timestamp>,
    /// Whether that pod has become unready in its wake.
    pub is_slow: bool,
}

impl StandbyState {
    /// Whether the requests in flight are those that wake the revision.
    pub fn is_waking(&self, snapshot: &Snapshot) -> bool {
        snapshot.standby().is_some() || self.woke.is_some_and(|woke| elapsed(woke, snapshot.now) < WAKE_BURST)
    }
}
