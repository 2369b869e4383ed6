//! A status that only reports progress is deferred: briefly for a new object, and for longer while the queue has a
//! backlog. Most are then never written, because the object becomes ready first.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use ebb_api::status::{Condition, ConditionStatus, HasConditions, READY};
use ebb_kube::restore::AWAITING_RESTORE;

/// Whose progress is deferred.
#[derive(Clone, Copy, PartialEq)]
pub enum Deferral {
    Nothing,
    /// Their first statuses would delay the writes that start the first pod.
    NewObjects,
    All,
}

impl Deferral {
    pub fn max_delay(self) -> Duration {
        match self {
            Self::Nothing => Duration::ZERO,
            Self::NewObjects => Duration::from_secs(1),
            Self::All => Duration::from_secs(15),
        }
    }
}

/// For one reconcile.
pub struct StatusThrottle {
    deferral: Deferral,
    has_deferred: AtomicBool,
}

impl StatusThrottle {
    pub fn new(deferral: Deferral) -> Self {
        Self { deferral, has_deferred: false.into() }
    }

    /// Whether to skip writing `status`, whose Ready condition is `ready`. Do not ask if another reconciler needs it.
    pub fn defers<K: HasConditions>(&self, object: &K, status: &K::Status, ready: &Condition) -> bool {
        self.defers_as(object.status().is_none(), object, status, ready)
    }

    /// As [`Self::defers`], for an object that may count as new though it has a status.
    pub fn defers_as<K: HasConditions>(&self, is_new: bool, object: &K, status: &K::Status, ready: &Condition) -> bool {
        let applies = match self.deferral {
            Deferral::Nothing => false,
            // Until a Service sees that its Configuration awaits a restore, it fails for the missing Revisions.
            Deferral::NewObjects => is_new && ready.reason != AWAITING_RESTORE,
            Deferral::All => true,
        };
        let is_progress = [object.condition(READY).status, ready.status] == [ConditionStatus::Unknown; 2];
        self.has_deferred.store(applies && is_progress && object.status() != Some(status), Relaxed);
        self.has_deferred()
    }

    /// If so, the item must run again.
    pub fn has_deferred(&self) -> bool {
        self.has_deferred.load(Relaxed)
    }
}
