//! What the link server tells the controller's loops.

use ebb_kube::Key;
use ebb_link::proxy::Refused;
use parking_lot::RwLock;

pub enum LinkEvent {
    /// A request waits for this revision.
    Demand(Key),
    /// This revision has load after none, or one of its instances has changed state.
    Activity(Key),
    /// A proxy serves another version of this KIngress.
    Serving(Key),
    Refused(Refused),
    /// [`crate::Runners::state`] has changed for this revision, or the reason why its namespace has no runner.
    Loading(Key),
    /// This namespace's runners have got their first revision or lost their last, or have come to have several instances.
    Runners(String),
}

pub type Subscribers<T> = RwLock<Vec<Box<dyn Fn(&T) + Send + Sync>>>;
