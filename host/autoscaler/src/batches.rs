//! Calls the policies of steady revisions in batches, which costs little more than the calls.
//!
//! A change to any cached object that a plan depends on queues the revision. Between such changes only the time and the
//! load are new, so a batch reuses the last snapshot. A revision that is no longer steady goes back to the queue.

use std::{
    collections::{BTreeMap, HashMap},
    panic::resume_unwind,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_kube::{Key, queue::Queue};
use ebb_plugins::Callee;
use ebb_policy::TICK;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    task::JoinSet,
    time::{Instant, sleep_until},
};

use crate::{
    caller::{PolicyCaller, outcome_after},
    clock::Clock,
    entry::{BatchedCall, Entry},
    limiter::CallLimiter,
    plan::steady_reason,
    store::Store,
};

/// A revision joins a batch that is due up to this much before its own tick.
const MAX_EARLINESS: Duration = Duration::from_millis(250);

/// After this long, the rest of a batch is left to the queue, which shares a slow policy fairly.
const BATCH_TIME_LIMIT: Duration = Duration::from_millis(100);

/// The reference is weak, so that a revision leaves its batch when its entry is dropped, even while that batch runs.
type Member = (Key, Weak<tokio::sync::Mutex<Entry>>);

pub struct Batches {
    pub caller: Arc<PolicyCaller>,
    pub limiter: Arc<CallLimiter>,
    pub store: Arc<Store>,
    pub queue: Arc<Queue<Key>>,
    pub clock: Clock,
    pub schedule: Schedule,
}

#[derive(Default)]
pub struct Schedule {
    /// By due time, and then by policy.
    batches: Mutex<BTreeMap<Instant, HashMap<String, Vec<Member>>>>,
    first_added: Notify,
}

impl Schedule {
    /// Returns when the member's batch is due.
    pub fn add(&self, policy: &str, member: Member) -> Instant {
        let (mut batches, latest) = (self.batches.lock(), Instant::now() + TICK);
        let due = batches.range(latest - MAX_EARLINESS..).next().map_or(latest, |(due, _)| *due);
        if batches.is_empty() {
            self.first_added.notify_one();
        }
        let policies = batches.entry(due).or_default();
        match policies.get_mut(policy) {
            Some(members) => members.push(member),
            None => drop(policies.insert(policy.into(), vec![member])),
        }
        due
    }

    /// Waits until batches are due, and takes them. Cancelling it loses nothing.
    async fn next(&self) -> (Instant, HashMap<String, Vec<Member>>) {
        loop {
            let Some(due) = self.batches.lock().keys().next().copied() else {
                self.first_added.notified().await;
                continue;
            };
            sleep_until(due).await;
            return (due, self.batches.lock().remove(&due).unwrap_or_default());
        }
    }
}

impl Batches {
    /// Panics if a batch does, since the rest of that batch's revisions would otherwise never be scaled again.
    pub async fn run(self: &Arc<Self>) {
        let mut running = JoinSet::new();
        loop {
            let (due, batches) = tokio::select! {
                next = self.schedule.next() => next,
                Some(ended) = running.join_next() => match Result::flatten(ended) {
                    Err(error) if error.is_panic() => resume_unwind(error.into_panic()),
                    _ => continue,
                },
            };
            for (policy, members) in batches {
                let plugin = self.caller.context.plugins.policies.get(&policy);
                let callee = plugin.map_or_else(|| Callee::bundled(&policy), |plugin| plugin.callee());
                let Some(permit) = self.limiter.try_acquire_for_batch(callee) else {
                    members.into_iter().for_each(|(key, _)| self.queue.add(key));
                    continue;
                };
                let this = self.clone();
                running.spawn(permit.run(move || this.call_all(due, members)));
            }
        }
    }

    /// Blocks.
    fn call_all(&self, due: Instant, members: Vec<Member>) {
        let started = Instant::now();
        for (key, member) in members {
            let Some(shared) = member.upgrade() else { continue };
            let Ok(mut entry) = shared.try_lock() else {
                self.queue.add(key);
                continue;
            };
            let Some(mut call) = entry.batched.take_if(|call| call.due == due) else { continue };
            if started.elapsed() > BATCH_TIME_LIMIT {
                self.queue.add(key);
            } else if self.call_one(&mut call, &mut entry) {
                call.due = self.schedule.add(&entry.state.policy, (key, member));
                entry.batched = Some(call);
            } else {
                entry.has_batch_result = true;
                self.queue.add_urgent(key);
            }
        }
    }

    /// Returns whether the revision is still steady.
    fn call_one(&self, BatchedCall { snapshot, plugin, observation, .. }: &mut BatchedCall, entry: &mut Entry) -> bool {
        snapshot.now = (self.clock)();
        observation.now_ms = snapshot.now.as_millisecond().unsigned_abs();
        let started = Instant::now();
        self.caller.call_live(plugin.as_deref(), snapshot, observation, entry);
        let inputs = self.caller.plan_inputs(snapshot, entry, outcome_after(started.elapsed()));
        let reason = steady_reason(snapshot, &inputs, &mut entry.state);
        let is_new_reason = reason.as_ref().is_some_and(|reason| entry.state.note_reason(reason));
        if is_new_reason || entry.state.needs_saving(&observation.state) {
            self.store.save_later(&snapshot.key);
        }
        reason.is_some()
    }
}
