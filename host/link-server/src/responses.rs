//! The recent responses of the revisions that a policy or a rollout reads. The proxies measure no other revision's.

use std::{collections::HashMap, sync::Arc};

use ebb_kube::Key;
use ebb_link::proxy::{MeasuredResponses, ToProxy};
use ebb_responses::{History, Responses};
use parking_lot::Mutex;

#[derive(Default)]
pub struct Measurements {
    revisions: HashMap<Key, Measurement>,
}

#[derive(Default)]
struct Measurement {
    subscriptions: usize,
    /// Has a lock of its own, so that a policy's read holds up no other revision.
    log: Arc<Mutex<ResponseLog>>,
}

#[derive(Default)]
pub struct ResponseLog {
    history: History,
    /// The number of the current second. The measuring began during second 0.
    pub now: u64,
}

fn order(revision: &Key, wanted: bool) -> ToProxy {
    ToProxy::Measure { namespace: revision.namespace.clone(), revision: revision.name.clone(), wanted }
}

impl Measurements {
    /// The first subscription to a revision starts the measuring at every proxy.
    pub fn subscribe(&mut self, revision: &Key, broadcast: impl FnOnce(&ToProxy)) -> Arc<Mutex<ResponseLog>> {
        let measurement = self.revisions.entry(revision.clone()).or_insert_with(|| {
            broadcast(&order(revision, true));
            Measurement::default()
        });
        measurement.subscriptions += 1;
        measurement.log.clone()
    }

    pub fn unsubscribe(&mut self, revision: &Key, broadcast: impl FnOnce(&ToProxy)) {
        let Some(measurement) = self.revisions.get_mut(revision) else { return };
        measurement.subscriptions -= 1;
        if measurement.subscriptions == 0 {
            self.revisions.remove(revision);
            broadcast(&order(revision, false));
        }
    }

    /// For a proxy that has just linked.
    pub fn orders(&self) -> impl Iterator<Item = ToProxy> {
        self.revisions.keys().map(|revision| order(revision, true))
    }

    /// A proxy reports each response once, so a late report counts in the second in which it comes.
    pub fn report(&self, revisions: Vec<MeasuredResponses>) {
        for MeasuredResponses { namespace, revision, responses } in revisions {
            if let Some(measurement) = self.revisions.get(&Key::new(&namespace, &revision)) {
                let ResponseLog { history, now } = &mut *measurement.log.lock();
                // Second 0 is only part of a second, so no sum includes it.
                history.add((*now).max(1), responses);
            }
        }
    }

    /// Ends a second.
    pub fn tick(&self) {
        for measurement in self.revisions.values() {
            let ResponseLog { history, now } = &mut *measurement.log.lock();
            *now += 1;
            // This drops the old seconds of a revision that has no more requests.
            history.add(*now, Responses::default());
        }
    }
}

impl ResponseLog {
    pub fn recent(&self, seconds: u32) -> (u32, Responses) {
        let last = self.now.saturating_sub(1);
        let covered = last.min(seconds.into()) as u32;
        (covered, self.history.sum(last, covered))
    }
}
