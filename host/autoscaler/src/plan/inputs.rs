//! What a plan depends on besides the cached objects.

use ebb_api::status::Condition;
use ebb_link_server::ObservedLoad;
use ebb_sandbox::autoscaler::Sample;

use crate::{reservations::Outcome, snapshot::Snapshot, unrouted::GRACE_SECONDS};

/// The status is written every second and holds this much load, so a reader that misses some writes sees no gap.
pub const RECORDED_SECONDS: u32 = 30;

/// Read after the policy's call, which may have taken long.
pub struct Inputs {
    /// With [`Self::history_seconds`] of history.
    pub load: ObservedLoad,
    /// Whether every proxy reports.
    pub is_load_known: bool,
    /// The pods that Routes want before they move traffic here.
    pub warmup_pods: Option<u32>,
    /// Why one of the policy's queries has no result, or one of its pods no figure of usage.
    pub query_failure: Option<Condition>,
    /// How the latest resize for a standby or a wake went.
    pub reservation: Option<Outcome>,
    pub call: CallOutcome,
}

/// How the loop came by the recommendation in the revision's state.
#[derive(Clone, Copy, PartialEq)]
pub enum CallOutcome {
    /// From a call that was quick enough for a batch.
    Quick,
    Slow,
    /// From a batch, whose snapshot may be out of date.
    FromBatch,
    /// From an earlier call, if any, because the policy is busy with other revisions.
    Deferred,
}

impl Inputs {
    /// How much history a plan for this snapshot reads.
    pub fn history_seconds(snapshot: &Snapshot) -> u32 {
        if snapshot.is_reachable() && !snapshot.is_recorded() { 0 } else { GRACE_SECONDS.max(RECORDED_SECONDS) }
    }

    pub(super) fn recent(&self, seconds: u32) -> &[Sample] {
        &self.load.history[self.load.history.len().saturating_sub(seconds as usize)..]
    }
}
