//! Which proxy gives out the slots of a revision with a concurrency limit. Only one does at a time.
//!
//! A proxy that needs slots takes over by asking all the others to yield. They always do, and answer with the slots
//! that they still use. A takeover is void if the proxy was itself asked to yield meanwhile, so of two simultaneous
//! takeovers at most one succeeds. The limit holds even if the proxies disagree on the owner. Agreeing only makes
//! takeovers rare.
//!
//! A busy proxy would take its slots back before any is free. So it leaves them to one that has waited much longer.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_kube::Key;
use ebb_net::Backoff;
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::endpoint::Endpoint;

/// How much longer another proxy's request must have waited for it to go first. Slots are idle while they change hands.
const PRIORITY_MARGIN: Duration = Duration::from_secs(1);

/// How long such a proxy has to ask again. It is longer than any [`takeover_delay`].
const DEFERRAL: Duration = Duration::from_millis(500);

/// The number of requests on each instance, by id.
pub type Slots = HashMap<String, u32>;

/// Asks all other proxies to yield a revision, and adds up their answers. It tells them this proxy's longest wait.
pub type AskPeers = Arc<dyn Fn(&Key, Duration) -> BoxFuture<'static, Slots> + Send + Sync>;

#[derive(Default)]
pub struct SlotOwnership {
    /// `None` for the only proxy, which need not ask.
    ask_peers: Option<AskPeers>,
    /// The proxies that rank above this one for the revision, the highest first.
    preferred_owners: Vec<Arc<Endpoint>>,
    is_owned: bool,
    /// Whether a task is running takeovers.
    pub is_taking_over: bool,
    /// No takeover begins before this.
    deferred_until: Option<Instant>,
    /// Counts the times that ownership was given up.
    term: u64,
    /// The slots that the other proxies used at the last takeover. They can only have freed some since.
    used_by_peers: Slots,
}

impl SlotOwnership {
    /// How many of an instance's slots this proxy may use.
    pub fn share(&self, instance: &str, limit: u32) -> u32 {
        match self.is_owned || self.ask_peers.is_none() {
            true => limit.saturating_sub(self.used_by_peers.get(instance).copied().unwrap_or(0)),
            false => 0,
        }
    }

    /// The proxy to forward to, unless that is this one. A proxy that cannot be reached is skipped.
    pub fn owner(&self) -> Option<Arc<Endpoint>> {
        self.preferred_owners.iter().find(|peer| peer.paused_until().is_none()).cloned()
    }

    /// Returns whether there is a new owner, and it is another proxy.
    pub fn set_peers(&mut self, preferred_owners: Vec<Arc<Endpoint>>, ask_peers: Option<AskPeers>) -> bool {
        let has_moved = self.preferred_owners.first().map(Arc::as_ptr) != preferred_owners.first().map(Arc::as_ptr);
        if has_moved || ask_peers.is_none() {
            self.release();
        }
        (self.preferred_owners, self.ask_peers) = (preferred_owners, ask_peers);
        has_moved && !self.preferred_owners.is_empty()
    }

    /// The arguments are the longest waits in the other proxy's queue and in this one's.
    pub fn yield_to_peer(&mut self, peer_wait: Duration, own_wait: Duration) {
        self.release();
        if peer_wait > own_wait + PRIORITY_MARGIN {
            self.deferred_until = Some(Instant::now() + DEFERRAL);
        }
    }

    /// Present while another proxy goes first.
    pub fn deferred_until(&self) -> Option<Instant> {
        self.deferred_until.filter(|end| *end > Instant::now())
    }

    fn release(&mut self) {
        (self.is_owned, self.term) = (false, self.term + 1);
        self.used_by_peers.clear();
    }

    /// Whether a takeover could give this proxy more slots.
    pub fn could_gain_slots(&self) -> bool {
        self.ask_peers.is_some() && !(self.is_owned && self.used_by_peers.is_empty())
    }

    /// Returns whom to ask, and the term to pass to [`Self::finish_takeover`].
    pub fn begin_takeover(&self) -> Option<(AskPeers, u64)> {
        Some((self.ask_peers.clone()?, self.term))
    }

    /// Returns whether it has succeeded.
    pub fn finish_takeover(&mut self, term: u64, used_by_peers: Slots) -> bool {
        if self.term == term {
            (self.is_owned, self.used_by_peers) = (true, used_by_peers);
        }
        self.term == term
    }
}

/// The wait between two takeovers, after the peers have given the same answer `repeats` times in a row.
///
/// It is random, so that two proxies that are both taking over fall out of step.
pub fn takeover_delay(repeats: u32) -> Duration {
    let first = Duration::from_millis(fastrand::u64(5..40));
    Backoff::new(first, 8 * first).delay(repeats)
}
