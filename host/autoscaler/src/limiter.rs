//! Runs every policy call on the blocking pool, and limits how many run at once.
//!
//! A policy that may be slow runs only a few calls at once, and only one for each namespace, so that it delays neither
//! another policy's revisions nor another namespace's. A call that is sure to be quick waits only for other such calls.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use ebb_kube::{Key, queue::Queue};
use ebb_plugins::{CALLS_PER_PLUGIN, Callee, Calls, policies::PolicyPlugin};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::JoinError};

use crate::snapshot::Snapshot;

/// Live policies and shadows have a limiter each. Together they fit the four sandbox slots that third-party plugins
/// cannot take, so a quick call does not wait for one of those to end.
const QUICK_CALLS: usize = 2;

pub struct CallLimiter {
    calls: Arc<Calls>,
    /// Where a revision that had to wait is put when its policy has room again.
    queue: Arc<Queue<Key>>,
    quick: Arc<Semaphore>,
    /// By policy, while it has calls.
    slow: Mutex<HashMap<String, SlowCalls>>,
}

#[derive(Default)]
struct SlowCalls {
    /// The namespace of each call. A batch has none.
    running: Vec<Option<String>>,
    /// By namespace, in round-robin order.
    waiting: VecDeque<(String, VecDeque<Key>)>,
}

/// The right to make one call, or one batch of calls.
pub struct CallPermit {
    limiter: Arc<CallLimiter>,
    /// The policy and the namespace of a call that may be slow.
    slow: Option<(Callee, Option<String>)>,
}

impl CallLimiter {
    pub fn new(calls: Arc<Calls>, queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { calls, queue, quick: Arc::new(Semaphore::new(QUICK_CALLS)), slow: Mutex::default() })
    }

    /// `None` if the policy is busy with other revisions. This revision is then queued as soon as the policy has room,
    /// ahead of the others in its namespace if `is_urgent`.
    pub fn try_acquire(
        self: &Arc<Self>,
        plugin: Option<&PolicyPlugin>,
        snapshot: &Snapshot,
        is_urgent: impl FnOnce() -> bool,
    ) -> Option<CallPermit> {
        let parameters = snapshot.selection.live.iter().chain(snapshot.selection.shadow.iter().flatten());
        match plugin.filter(|plugin| !plugin.is_quick(parameters)) {
            Some(plugin) => self.try_acquire_slow(plugin.callee(), &snapshot.key, is_urgent()),
            None => Some(self.quick_permit()),
        }
    }

    /// `None` if the policy is busy. A batch does not wait.
    pub fn try_acquire_for_batch(self: &Arc<Self>, policy: Callee) -> Option<CallPermit> {
        let has_started = self.slow.lock().entry(policy.name.clone()).or_default().try_start(None);
        has_started.then(|| CallPermit { limiter: self.clone(), slow: Some((policy, None)) })
    }

    fn quick_permit(self: &Arc<Self>) -> CallPermit {
        CallPermit { limiter: self.clone(), slow: None }
    }

    fn try_acquire_slow(self: &Arc<Self>, policy: Callee, key: &Key, is_urgent: bool) -> Option<CallPermit> {
        let mut slow = self.slow.lock();
        let calls = slow.entry(policy.name.clone()).or_default();
        let has_started = calls.try_start(Some(&key.namespace));
        let waiting = calls.waiting_in(&key.namespace);
        if has_started || is_urgent {
            waiting.retain(|other| other != key);
        }
        if has_started {
            return Some(CallPermit { limiter: self.clone(), slow: Some((policy, Some(key.namespace.clone()))) });
        }
        if is_urgent {
            waiting.push_front(key.clone());
        } else if !waiting.contains(key) {
            waiting.push_back(key.clone());
        }
        None
    }
}

impl SlowCalls {
    fn try_start(&mut self, namespace: Option<&str>) -> bool {
        let is_second = namespace.is_some() && self.running.iter().any(|other| other.as_deref() == namespace);
        let has_room = self.running.len() < CALLS_PER_PLUGIN && !is_second;
        self.running.extend(has_room.then(|| namespace.map(Into::into)));
        has_room
    }

    fn waiting_in(&mut self, namespace: &str) -> &mut VecDeque<Key> {
        let index = self.waiting.iter().position(|(other, _)| other == namespace).unwrap_or_else(|| {
            self.waiting.push_back((namespace.into(), VecDeque::new()));
            self.waiting.len() - 1
        });
        &mut self.waiting[index].1
    }

    /// Moves the call's namespace to the back of the line, and returns the revisions that can be called now.
    fn finish(&mut self, namespace: Option<String>) -> Vec<Key> {
        let Self { running, waiting } = self;
        running.iter().position(|other| *other == namespace).map(|index| running.remove(index));
        let served = waiting.iter().position(|(other, _)| Some(other) == namespace.as_ref());
        let served = served.and_then(|index| waiting.remove(index));
        waiting.extend(served);
        waiting.retain(|(_, keys)| !keys.is_empty());
        let idle = waiting.iter_mut().filter(|(other, _)| !running.iter().flatten().any(|busy| busy == other));
        idle.filter_map(|(_, keys)| keys.pop_front()).take(CALLS_PER_PLUGIN - running.len()).collect()
    }
}

impl CallPermit {
    /// The permit is held until `call` ends, even if this future is dropped.
    pub async fn run<T: Send + 'static>(self, call: impl FnOnce() -> T + Send + 'static) -> Result<T, JoinError> {
        let (is_third_party, namespace, quick) = match &self.slow {
            Some((policy, namespace)) => (policy.is_third_party, namespace.as_deref(), None),
            // The semaphore is never closed.
            None => (false, None, self.limiter.quick.clone().acquire_owned().await.ok()),
        };
        let shared = self.limiter.calls.permit_to_scale(is_third_party, namespace).await;
        let call = move || {
            let _held = (self, quick);
            call()
        };
        shared.run(call).await
    }
}

impl Drop for CallPermit {
    fn drop(&mut self) {
        let Some((policy, namespace)) = self.slow.take() else { return };
        let mut slow = self.limiter.slow.lock();
        let Some(calls) = slow.get_mut(&policy.name) else { return };
        calls.finish(namespace).into_iter().for_each(|key| self.limiter.queue.add_urgent(key));
        if calls.running.is_empty() && calls.waiting.is_empty() {
            slow.remove(&policy.name);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::mpsc, thread};

    use super::*;

    fn limiter() -> Arc<CallLimiter> {
        CallLimiter::new(Arc::default(), Arc::default())
    }

    fn third_party(name: &str) -> Callee {
        Callee { name: name.into(), is_third_party: true }
    }

    fn waiting(limiter: &CallLimiter) -> Vec<String> {
        limiter.slow.lock()["slow"].waiting.iter().flat_map(|(_, keys)| keys).map(|key| key.name.clone()).collect()
    }

    #[test]
    fn a_busy_policy_keeps_only_its_own_revisions_waiting_and_the_urgent_go_first() {
        let limiter = limiter();
        let acquire =
            |policy, name, is_urgent| limiter.try_acquire_slow(third_party(policy), &Key::new("team", name), is_urgent);
        let permit = acquire("slow", "a", false).unwrap();
        for (name, is_urgent) in [("c", false), ("d", false), ("c", false), ("e", false), ("e", true)] {
            assert!(acquire("slow", name, is_urgent).is_none());
        }
        assert_eq!(waiting(&limiter), ["e", "c", "d"]);
        assert!(acquire("other", "f", false).is_some());
        drop(permit);
        assert_eq!(waiting(&limiter), ["c", "d"]);
    }

    #[test]
    fn a_namespace_has_one_call_at_a_time_and_namespaces_alternate() {
        let limiter = limiter();
        let acquire = |name: &str| limiter.try_acquire_slow(third_party("slow"), &Key::new(&name[..1], name), false);
        let [first, second, third, other] = ["a1", "a2", "a3", "b1"].map(acquire);
        assert_eq!([&first, &second, &third, &other].map(Option::is_some), [true, false, false, true]);
        assert!(["b2", "c1"].map(acquire).iter().all(Option::is_none));
        drop(first);
        assert_eq!(waiting(&limiter), ["b2", "a2", "a3"]);
    }

    /// The runtime has one thread, so a call that blocked that thread would hang this test.
    #[tokio::test]
    async fn slow_calls_stall_neither_other_tasks_nor_quick_calls() {
        let (limiter, mut stuck) = (limiter(), Vec::new());
        // More than third parties may make together, and one quick call that turns out to be slow.
        let slow = (0..ebb_sandbox::SLOTS).map(|index| index.to_string());
        let slow = slow.map(|name| limiter.try_acquire_slow(third_party(&name), &Key::new(&name, "app"), false));
        for permit in slow.chain([Some(limiter.quick_permit())]) {
            let (release, released) = mpsc::channel();
            stuck.push((release, tokio::spawn(permit.unwrap().run(move || released.recv()))));
        }
        tokio::spawn(async {}).await.unwrap();

        let quick_thread = limiter.quick_permit().run(|| thread::current().id()).await.unwrap();
        assert_ne!(quick_thread, thread::current().id());
        for (release, call) in stuck {
            assert!(!call.is_finished());
            release.send(()).unwrap();
            call.await.unwrap().unwrap().unwrap();
        }
    }
}
