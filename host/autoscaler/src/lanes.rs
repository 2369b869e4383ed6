//! Lets each policy that may be slow run only a few calls at once, and only one for each namespace, so that it holds up
//! neither another policy's revisions nor another namespace's.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use ebb_kube::{Key, queue::Queue};
use ebb_plugins::CALLS_PER_PLUGIN;
use parking_lot::Mutex;

pub struct Lanes {
    queue: Arc<Queue<Key>>,
    /// By policy, while it has a call.
    lanes: Mutex<HashMap<String, Lane>>,
}

#[derive(Default)]
struct Lane {
    /// The namespace of each call. A batch has none.
    running: Vec<Option<String>>,
    /// By namespace, in the order of their turns.
    waiting: VecDeque<(String, VecDeque<Key>)>,
}

/// The right to call a policy. Dropping it queues the revision whose turn is next.
pub struct Turn {
    lanes: Arc<Lanes>,
    policy: String,
    namespace: Option<String>,
}

impl Lanes {
    pub fn new(queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { queue, lanes: Mutex::default() })
    }

    pub fn enter(self: &Arc<Self>, policy: &str, key: &Key, is_urgent: impl FnOnce() -> bool) -> Option<Turn> {
        let mut lanes = self.lanes.lock();
        let lane = lanes.entry(policy.into()).or_default();
        let turn = self.start(lane, policy, Some(key.namespace.clone()));
        let waiting = lane.waiting_in(&key.namespace);
        let place = waiting.iter().position(|waiting| waiting == key);
        if turn.is_some() {
            place.map(|place| waiting.remove(place));
        } else if is_urgent() {
            place.map(|place| waiting.remove(place));
            waiting.push_front(key.clone());
        } else if place.is_none() {
            waiting.push_back(key.clone());
        }
        turn
    }

    /// For the quick calls of many revisions. A batch does not wait.
    pub fn enter_with_batch(self: &Arc<Self>, policy: &str) -> Option<Turn> {
        self.start(self.lanes.lock().entry(policy.into()).or_default(), policy, None)
    }

    fn start(self: &Arc<Self>, lane: &mut Lane, policy: &str, namespace: Option<String>) -> Option<Turn> {
        let is_second = namespace.is_some() && lane.running.contains(&namespace);
        (lane.running.len() < CALLS_PER_PLUGIN && !is_second).then(|| {
            lane.running.push(namespace.clone());
            Turn { lanes: self.clone(), policy: policy.into(), namespace }
        })
    }
}

impl Lane {
    fn waiting_in(&mut self, namespace: &str) -> &mut VecDeque<Key> {
        let place = self.waiting.iter().position(|(other, _)| other == namespace).unwrap_or_else(|| {
            self.waiting.push_back((namespace.into(), VecDeque::new()));
            self.waiting.len() - 1
        });
        &mut self.waiting[place].1
    }

    /// Returns the revisions that can have a turn now.
    fn end(&mut self, namespace: Option<String>) -> Vec<Key> {
        let Self { running, waiting } = self;
        running.iter().position(|other| *other == namespace).map(|place| running.remove(place));
        let own = waiting.iter().position(|(other, _)| Some(other) == namespace.as_ref());
        let own = own.and_then(|place| waiting.remove(place));
        waiting.extend(own);
        waiting.retain(|(_, keys)| !keys.is_empty());
        let free = waiting.iter_mut().filter(|(other, _)| !running.iter().flatten().any(|busy| busy == other));
        free.filter_map(|(_, keys)| keys.pop_front()).take(CALLS_PER_PLUGIN - running.len()).collect()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut lanes = self.lanes.lanes.lock();
        let Some(lane) = lanes.get_mut(&self.policy) else { return };
        lane.end(self.namespace.take()).into_iter().for_each(|key| self.lanes.queue.add_urgent(key));
        if lane.running.is_empty() && lane.waiting.is_empty() {
            lanes.remove(&self.policy);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(lanes: &Lanes) -> Vec<String> {
        lanes.lanes.lock()["slow"].waiting.iter().flat_map(|(_, keys)| keys).map(|key| key.name.clone()).collect()
    }

    #[test]
    fn a_busy_policy_keeps_only_its_own_revisions_waiting_and_the_urgent_go_first() {
        let lanes = Lanes::new(Arc::default());
        let enter = |policy, name, is_urgent| lanes.enter(policy, &Key::new("team", name), || is_urgent);
        let turn = enter("slow", "a", false).unwrap();
        for (name, is_urgent) in [("c", false), ("d", false), ("c", false), ("e", false), ("e", true)] {
            assert!(enter("slow", name, is_urgent).is_none());
        }
        assert_eq!(waiting(&lanes), ["e", "c", "d"]);
        assert!(enter("other", "f", false).is_some());
        drop(turn);
        assert_eq!(waiting(&lanes), ["c", "d"]);
    }

    #[test]
    fn a_namespace_has_one_call_at_a_time_and_namespaces_take_turns() {
        let lanes = Lanes::new(Arc::default());
        let enter = |name: &str| lanes.enter("slow", &Key::new(&name[..1], name), || false);
        let [first, second, third, other] = ["a1", "a2", "a3", "b1"].map(enter);
        assert_eq!([&first, &second, &third, &other].map(Option::is_some), [true, false, false, true]);
        assert!(["b2", "c1"].map(enter).iter().all(Option::is_none));
        drop(first);
        assert_eq!(waiting(&lanes), ["b2", "a2", "a3"]);
    }
}
