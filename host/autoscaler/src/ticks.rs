//! Calls the policies of steady revisions in batches, which costs little more than the calls.
//!
//! Whatever else a decision depends on queues the revision when it changes, so between such changes only the time and
//! the load are new. A revision goes back to the queue as soon as its policy says anything else than before.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use ebb_api::autoscaling::KPA;
use ebb_kube::{Key, queue::Queue};
use ebb_policy::TICK;
use ebb_sandbox::autoscaler::Observation;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

use super::{Autoscaler, consultation::Consultation, memory::Memory, pass::advise};

/// A revision joins a batch that is due up to this much before its own tick.
const SLACK: Duration = Duration::from_millis(250);

/// After this long, the rest of a batch is left to the queue, which deals with slow policies.
const BATCH_LIMIT: Duration = Duration::from_millis(100);

type Member = (Key, Arc<tokio::sync::Mutex<Memory>>);

/// What the last full decision saw.
pub struct Steady {
    pub consultation: Consultation,
    pub observation: Observation,
    pub due: Instant,
}

pub struct Ticks {
    queue: Arc<Queue<Key>>,
    unsaved: Arc<Mutex<BTreeSet<Key>>>,
    /// By time, and by policy.
    batches: Mutex<BTreeMap<Instant, HashMap<String, Vec<Member>>>>,
    added: Notify,
}

impl Ticks {
    pub fn new(queue: Arc<Queue<Key>>, unsaved: Arc<Mutex<BTreeSet<Key>>>) -> Arc<Self> {
        Arc::new(Self { queue, unsaved, batches: Mutex::default(), added: Notify::new() })
    }

    pub fn clear(&self) {
        self.batches.lock().clear();
    }

    /// Returns when its tick is due.
    pub fn add(&self, policy: &str, member: Member) -> Instant {
        let (mut batches, latest) = (self.batches.lock(), Instant::now() + TICK);
        let due = batches.range(latest - SLACK..).next().map_or(latest, |(due, _)| *due);
        if batches.is_empty() {
            self.added.notify_one();
        }
        let policies = batches.entry(due).or_default();
        match policies.get_mut(policy) {
            Some(members) => members.push(member),
            None => drop(policies.insert(policy.into(), vec![member])),
        }
        due
    }

    fn call(&self, due: Instant, members: Vec<Member>) {
        let began = Instant::now();
        for (key, shared) in members {
            let Ok(mut memory) = shared.try_lock() else {
                self.queue.add(key);
                continue;
            };
            let Some(mut steady) = memory.steady.take_if(|steady| steady.due == due) else { continue };
            if began.elapsed() > BATCH_LIMIT {
                self.queue.add(key);
                continue;
            }
            let observation = &mut steady.observation;
            observation.now_ms = Timestamp::now().as_millisecond().unsigned_abs();
            let called = Instant::now();
            let advice = advise(&steady.consultation, observation, &mut memory);
            let is_same =
                memory.advice.as_ref().is_some_and(|last| (&last.scale, last.wake) == (&advice.scale, advice.wake));
            let needs_pod = observation.queued > 0 || (observation.in_flight > 0 && observation.pods.desired == 0);
            let is_steady = is_same && advice.failure.is_none() && !needs_pod && called.elapsed() < BATCH_LIMIT;
            if memory.policy != KPA && memory.advisor.own.state() != observation.state {
                self.unsaved.lock().insert(key.clone());
            }
            (memory.advice, memory.is_advice_new) = (Some(advice), !is_steady);
            if is_steady {
                steady.due = self.add(&memory.policy, (key, shared.clone()));
                memory.steady = Some(steady);
            } else {
                self.queue.add_urgent(key);
            }
        }
    }
}

impl Autoscaler {
    pub(super) async fn keep_ticking(&self) {
        let ticks = &self.ticks;
        loop {
            let Some(due) = ticks.batches.lock().keys().next().copied() else {
                ticks.added.notified().await;
                continue;
            };
            sleep_until(due).await;
            let policies = ticks.batches.lock().remove(&due).unwrap_or_default();
            for (policy, members) in policies {
                let Some(turn) = self.lanes.enter_with_batch(&policy) else {
                    members.into_iter().for_each(|(key, _)| self.queue.add(key));
                    continue;
                };
                let (ticks, calls) = (ticks.clone(), self.context.plugins.calls.clone());
                let offer = self.context.plugins.policies.get(&policy);
                let is_third_party = offer.is_some_and(|offer| offer.callee().is_third_party);
                let call = move || {
                    ticks.call(due, members);
                    drop(turn);
                };
                tokio::spawn(async move { calls.permit_to_scale(is_third_party, None).await.run(call).await });
            }
        }
    }
}
