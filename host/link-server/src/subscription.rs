//! A policy's or a rollout's interest in a revision's responses.

use std::sync::Arc;

use ebb_kube::Key;
use ebb_responses::Responses;
use parking_lot::Mutex;

use crate::{LinkServer, responses::ResponseLog};

/// The proxies measure a revision's responses for as long as it has one of these.
pub struct ResponseSubscription {
    links: Arc<LinkServer>,
    revision: Key,
    log: Arc<Mutex<ResponseLog>>,
    /// The last second that [`Self::take_new`] has returned, or else the one in which the subscription began.
    taken: u64,
}

impl ResponseSubscription {
    pub fn new(links: &Arc<LinkServer>, revision: &Key) -> Self {
        let log = links.measurements.lock().subscribe(revision, |order| links.sessions.lock().broadcast(order));
        let taken = log.lock().now;
        Self { links: links.clone(), revision: revision.clone(), log, taken }
    }

    /// Like [`Self::recent`], for the whole seconds since the last call.
    pub fn take_new(&mut self) -> (u32, Responses) {
        let log = self.log.lock();
        let seconds = log.now.saturating_sub(self.taken + 1);
        self.taken += seconds;
        log.recent(seconds.try_into().unwrap_or(u32::MAX))
    }

    /// The responses of up to so many whole `seconds`, and how many seconds they cover.
    pub fn recent(&self, seconds: u32) -> (u32, Responses) {
        self.log.lock().recent(seconds)
    }
}

impl Drop for ResponseSubscription {
    fn drop(&mut self) {
        let Self { links, revision, .. } = self;
        links.measurements.lock().unsubscribe(revision, |order| links.sessions.lock().broadcast(order));
    }
}
