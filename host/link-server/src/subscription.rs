//! A policy's interest in its revision's responses.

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
}

impl ResponseSubscription {
    pub fn new(links: &Arc<LinkServer>, revision: &Key) -> Self {
        let log = links.measurements.lock().subscribe(revision, |order| links.sessions.lock().broadcast(order));
        Self { links: links.clone(), revision: revision.clone(), log }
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
