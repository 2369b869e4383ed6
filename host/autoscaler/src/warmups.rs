//! The pods that Routes have requested, ahead of moving traffic.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_kube::{Key, queue::Queue};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::clock::elapsed;

#[derive(Default)]
pub struct Warmups {
    /// By Route.
    requests: Mutex<HashMap<Key, Request>>,
    /// The scaling loop's queue.
    pub(crate) queue: Arc<Queue<Key>>,
}

struct Request {
    since: Timestamp,
    /// By Revision.
    pods: HashMap<Key, u32>,
}

impl Warmups {
    /// Replaces a Route's request. Returns for how long the Route has been waiting for these Revisions.
    pub fn request(&self, route: &Key, pods: HashMap<Key, u32>, now: Timestamp) -> Duration {
        let mut requests = self.requests.lock();
        let before = requests.remove(route);
        if before.as_ref().is_none_or(|before| before.pods != pods) {
            let affected = before.iter().flat_map(|before| before.pods.keys()).chain(pods.keys());
            affected.for_each(|revision| self.queue.add(revision.clone()));
        }
        let same = before.filter(|before| pods.keys().all(|revision| before.pods.contains_key(revision)));
        let since = same.map_or(now, |before| before.since);
        requests.extend((!pods.is_empty()).then(|| (route.clone(), Request { since, pods })));
        elapsed(since, now)
    }

    pub fn withdraw(&self, route: &Key) {
        let request = self.requests.lock().remove(route);
        request.into_iter().flat_map(|request| request.pods.into_keys()).for_each(|revision| self.queue.add(revision));
    }

    /// The Routes to reconcile when this Revision's [`ScaleTarget`](crate::ScaleTarget) changes.
    pub fn routes_waiting_for(&self, revision: &Key) -> Vec<Key> {
        let requests = self.requests.lock();
        requests.iter().filter(|(_, request)| request.pods.contains_key(revision)).map(|(key, _)| key.clone()).collect()
    }

    /// The most pods that any Route has requested for this Revision.
    pub fn pods_for(&self, revision: &Key) -> Option<u32> {
        self.requests.lock().values().filter_map(|request| request.pods.get(revision).copied()).max()
    }

    /// For a new term as leader, since another leader may have moved the traffic.
    pub(crate) fn clear(&self) {
        self.requests.lock().clear();
    }
}
