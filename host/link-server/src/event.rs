//! What the link server tells the controller's loops.

use ebb_kube::Key;
use ebb_link::proxy::Refused;

pub enum LinkEvent {
    /// A request waits for this revision.
    Demand(Key),
    /// This revision has load after none, or one of its instances has changed state.
    Activity(Key),
    /// A proxy serves another version of this KIngress.
    Serving(Key),
    Refused(Refused),
}
