//! Lets each policy that may be slow run only a few calls at once, so that it never holds up another's revisions.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use ebb_cache::Key;
use parking_lot::Mutex;

use crate::queue::Queue;

const CALLS_AT_ONCE: usize = 2;

pub struct Lanes {
    queue: Arc<Queue<Key>>,
    lanes: Mutex<HashMap<String, Lane>>,
}

#[derive(Default)]
struct Lane {
    running: usize,
    waiting: VecDeque<Key>,
}

/// The right to call a policy. Dropping it queues the revision that has waited longest.
pub struct Turn {
    lanes: Arc<Lanes>,
    policy: String,
}

impl Lanes {
    pub fn new(queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { queue, lanes: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, policy: &str, key: &Key, is_urgent: impl FnOnce() -> bool) -> Option<Turn> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(policy.into()).or_default();
        let place = lane.waiting.iter().position(|waiting| waiting == key);
        if lane.running < CALLS_AT_ONCE {
            lane.running += 1;
            place.map(|place| lane.waiting.remove(place));
            return Some(Turn { lanes: self.clone(), policy: policy.into() });
        }
        if is_urgent() {
            place.map(|place| lane.waiting.remove(place));
            lane.waiting.push_front(key.clone());
        } else if place.is_none() {
            lane.waiting.push_back(key.clone());
        }
        None
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lanes = self.lanes.lanes.lock();
        let lane = lanes.entry(std::mem::take(&mut self.policy)).or_default();
        lane.running -= 1;
        lane.waiting.pop_front().into_iter().for_each(|key| self.lanes.queue.add_first(key));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_busy_policy_keeps_only_its_own_revisions_waiting_and_the_urgent_go_first() {
        let lanes = Lanes::new(Arc::default());
        let enter = |policy, name, is_urgent| lanes.enter(policy, &Key::new("team", name), || is_urgent);
        let waiting = || Vec::from_iter(lanes.lanes.lock()["slow"].waiting.iter().map(|key| key.name.clone()));
        let turns = [enter("slow", "a", false).unwrap(), enter("slow", "b", false).unwrap()];
        for (name, is_urgent) in [("c", false), ("d", false), ("c", false), ("e", false), ("e", true)] {
            assert!(enter("slow", name, is_urgent).is_none());
        }
        assert_eq!(waiting(), ["e", "c", "d"]);
        assert!(enter("other", "f", false).is_some());
        drop(turns);
        assert_eq!(waiting(), ["d"]);
    }
}
