//! Everything that the loops hold for one revision, behind one lock.

use std::sync::Arc;

use ebb_plugins::policies::PolicyPlugin;
use ebb_policy::Session;
use ebb_sandbox::autoscaler::Observation;
use kube::ResourceExt;
use tokio::time::Instant;

use crate::{queries::Queries, snapshot::Snapshot, source::Subscription, state::State};

/// Whoever writes the PodAutoscaler's status holds this lock, so that no write undoes another.
pub type SharedEntry = Arc<tokio::sync::Mutex<Entry>>;

#[derive(Default)]
pub struct Entry {
    /// The PodAutoscaler's uid.
    pub uid: Option<String>,
    pub state: State,
    /// The live policy's queries.
    pub queries: Queries,
    /// The live policy's subscription. A new policy takes it over if its first call reads responses.
    pub responses: Subscription,
    /// Taken out during the shadow's call, so that the lock stays free for live decisions.
    pub shadow_session: Option<Box<ShadowSession>>,
    /// Present while the revision is steady.
    pub batched: Option<Box<BatchedCall>>,
    /// Whether a batch has left a recommendation that no plan has seen yet.
    pub has_batch_result: bool,
    /// The slot of the Revision's latest Event.
    pub event_slot: u32,
}

pub struct ShadowSession {
    pub session: Session,
    pub queries: Queries,
    pub responses: Subscription,
}

/// What the last plan was made from, for a batch to reuse.
pub struct BatchedCall {
    pub snapshot: Snapshot,
    pub plugin: Option<Arc<PolicyPlugin>>,
    pub observation: Observation,
    /// Identifies the batch. The revision may still be listed in an earlier one.
    pub due: Instant,
}

impl Entry {
    /// Drops whatever belongs to an earlier PodAutoscaler of the same name, or to a policy that is no longer chosen.
    pub fn sync(&mut self, snapshot: &Snapshot) {
        let uid = snapshot.autoscaler.uid();
        if self.uid != uid {
            *self = Self { uid, ..Self::default() };
        }
        if self.state.policy != snapshot.live_policy() {
            (self.queries, self.has_batch_result) = (Queries::default(), false);
        }
        if self.state.shadow_policy() != snapshot.shadow_policy() {
            // The shadow may have become the live policy.
            let inherited = self.shadow_session.take().and_then(|shadow| shadow.responses);
            self.responses = self.responses.take().or(inherited);
        }
        self.state.sync(snapshot);
    }
}
