//! The order in which waiting components are compiled.

use std::sync::{
    Arc,
    atomic::{AtomicU8, Ordering::Relaxed},
};

/// From last to first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    /// The revision is at zero.
    Idle,
    /// Its policy wants an instance.
    Active,
    /// Requests wait for it.
    Wanted,
}

/// The urgency of a compile, which may change while the compile waits. Clones share it.
#[derive(Clone, Debug)]
pub struct Priority(Arc<AtomicU8>);

impl Priority {
    pub fn new(urgency: Urgency) -> Self {
        Self(Arc::new(AtomicU8::new(urgency as u8)))
    }

    pub fn set(&self, urgency: Urgency) {
        self.0.store(urgency as u8, Relaxed);
    }

    /// Never lowers the urgency.
    pub fn raise(&self, urgency: Urgency) {
        self.0.fetch_max(urgency as u8, Relaxed);
    }

    pub fn get(&self) -> Urgency {
        [Urgency::Idle, Urgency::Active, Urgency::Wanted][usize::from(self.0.load(Relaxed))]
    }
}
