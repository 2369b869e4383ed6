//! The order in which waiting components are compiled.

use tokio::sync::watch;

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
pub struct Priority(watch::Sender<Urgency>);

impl Priority {
    pub fn new(urgency: Urgency) -> Self {
        Self(watch::Sender::new(urgency))
    }

    /// Never lowers the urgency.
    pub fn raise(&self, urgency: Urgency) {
        self.0.send_modify(|current| *current = urgency.max(*current));
    }

    pub fn get(&self) -> Urgency {
        *self.0.borrow()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Urgency> {
        self.0.subscribe()
    }
}
