//! The pods that Routes have asked for, ahead of moving traffic.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ebb_kube::{Key, queue::Queue};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Warmups {
    /// By Route.
    asked: Mutex<HashMap<Key, Request>>,
    /// The scaling loop's.
    pub(super) queue: Arc<Queue<Key>>,
}

struct Request {
    since: Instant,
    /// By Revision.
    pods: HashMap<Key, u32>,
}

impl Warmups {
    /// Replaces what a Route has asked for. Returns for how long it has been asking for these Revisions.
    pub fn ask(&self, route: &Key, pods: HashMap<Key, u32>) -> Duration {
        let mut asked = self.asked.lock();
        let before = asked.remove(route);
        if before.as_ref().is_none_or(|before| before.pods != pods) {
            let concerned = before.iter().flat_map(|before| before.pods.keys()).chain(pods.keys());
            concerned.for_each(|revision| self.queue.add(revision.clone()));
        }
        let same = before.filter(|before| pods.keys().all(|revision| before.pods.contains_key(revision)));
        let since = same.map_or_else(Instant::now, |before| before.since);
        asked.extend((!pods.is_empty()).then(|| (route.clone(), Request { since, pods })));
        since.elapsed()
    }

    pub fn withdraw(&self, route: &Key) {
        self.ask(route, HashMap::new());
    }

    pub(super) fn of(&self, revision: &Key) -> Option<u32> {
        self.asked.lock().values().filter_map(|request| request.pods.get(revision).copied()).max()
    }

    /// Another leader may have moved the traffic since.
    pub(super) fn clear(&self) {
        self.asked.lock().clear();
    }
}
