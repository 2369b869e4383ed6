//! What the leader keeps in memory for the rollouts under way. The rest is in the Routes' statuses.

use std::collections::HashMap;

use ebb_kube::Key;
use ebb_link_server::ResponseSubscription;
use jiff::Timestamp;
use parking_lot::Mutex;

#[derive(Default)]
pub struct Meter {
    /// When the strategy was last called.
    pub called: Option<Timestamp>,
    /// Of the old revision and of the new one.
    pub responses: Option<[ResponseSubscription; 2]>,
}

/// By the name of the new Revision.
pub type Meters = HashMap<String, Meter>;

/// By Route.
#[derive(Default)]
pub struct RolloutMeters(Mutex<HashMap<Key, Meters>>);

impl RolloutMeters {
    /// The measuring ends for those that are not put back.
    pub fn take(&self, route: &Key) -> Meters {
        self.0.lock().remove(route).unwrap_or_default()
    }

    pub fn put(&self, route: Key, meters: Meters) {
        self.0.lock().extend((!meters.is_empty()).then_some((route, meters)));
    }

    /// For the start and the end of a term as leader.
    pub fn clear(&self) {
        self.0.lock().clear();
    }
}
