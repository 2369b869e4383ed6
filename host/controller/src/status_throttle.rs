//! While the queue has a backlog, a status that only reports progress is deferred. Most are then never written, because
//! the object becomes ready first.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use ebb_api::status::{Condition, ConditionStatus, HasConditions, READY};

pub const MAX_STATUS_DELAY: Duration = Duration::from_secs(15);

/// For one reconcile.
pub struct StatusThrottle {
    is_on: bool,
    has_deferred: AtomicBool,
}

impl StatusThrottle {
    pub fn new(is_on: bool) -> Self {
        Self { is_on, has_deferred: false.into() }
    }

    /// Whether to skip writing a status whose Ready condition is `ready`. Do not ask if another reconciler needs it.
    pub fn defers(&self, object: &impl HasConditions, ready: &Condition) -> bool {
        let is_progress = [object.condition(READY).status, ready.status] == [ConditionStatus::Unknown; 2];
        self.has_deferred.store(self.is_on && is_progress, Relaxed);
        self.has_deferred()
    }

    /// If so, the item must run again.
    pub fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed)
    }
}
