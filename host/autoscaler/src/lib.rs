//! The scaling loop. For each revision it reads a [`Snapshot`], calls the policy, makes a plan, and applies that plan.
//!
//! `plan` applies every rule, with no I/O and no clock. `scaler` is the loop around it, `batches` calls the policies of
//! steady revisions, `shadows` calls the policies that only run for comparison, and `reservations` resizes pods in standby.

mod autoscaler;
mod batches;
mod caller;
mod clock;
mod context;
mod entry;
mod limiter;
mod plan;
mod pod_limits;
mod prometheus;
mod queries;
mod reservations;
mod scaler;
mod shadows;
mod snapshot;
mod source;
mod state;
mod status_writer;
mod store;
mod successors;
mod target;
#[cfg(test)]
mod tests;
mod triggers;
mod unrouted;
mod usage;
mod warmups;

pub use self::{
    autoscaler::Autoscaler,
    context::Context,
    pod_limits::pod_limit,
    snapshot::Snapshot,
    target::{Resize, ScaleTarget},
    unrouted::is_past_grace,
    warmups::Warmups,
};
