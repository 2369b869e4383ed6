//! The revisions that a runner has been assigned, and how far it is with each.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use ebb_link::runner::{Assignment, LoadState, MAX_REVISIONS};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{loader::Loader, options::SharedOptions, readiness::Readiness, revision::Revision, storage::Storage};

/// A revision's uid, and its new state or `None` if it has been removed.
pub type Change = (String, Option<LoadState>);

pub struct Revisions {
    options: Arc<SharedOptions>,
    loader: Arc<Loader>,
    table: Arc<Mutex<Table>>,
    pub ready: CancellationToken,
}

#[derive(Default)]
struct Table {
    /// By uid.
    entries: HashMap<String, Entry>,
    readiness: Readiness,
    /// A link that cannot be written to fails within seconds, which bounds its queue.
    subscribers: Vec<UnboundedSender<Change>>,
}

struct Entry {
    revision: Arc<Revision>,
    state: LoadState,
    _task: AbortOnDropHandle<()>,
}

impl Revisions {
    /// Begins with the assignments that an earlier process has saved.
    pub fn restore(options: Arc<SharedOptions>) -> Self {
        let (table, loader) = (Table::default(), Arc::new(Loader::new(options.clone())));
        let revisions = Self { ready: table.readiness.ready.clone(), table: Arc::new(table.into()), loader, options };
        let saved = Storage::find_saved(&revisions.options.state_directory);
        let uids = HashSet::from_iter(saved.iter().map(|(_, assignment)| assignment.revision_uid.clone()));
        saved.into_iter().for_each(|(storage, assignment)| revisions.add(assignment, storage));
        if !uids.is_empty() {
            revisions.retain(uids, &HashSet::new());
        }
        revisions
    }

    pub fn get(&self, uid: &str) -> Option<Arc<Revision>> {
        self.table.lock().entries.get(uid).map(|entry| entry.revision.clone())
    }

    /// Every revision's state now, and the changes from then on.
    pub fn subscribe(&self) -> (Vec<(String, LoadState)>, UnboundedReceiver<Change>) {
        let (mut table, (subscriber, changes)) = (self.table.lock(), unbounded_channel());
        table.subscribers.retain(|subscriber| !subscriber.is_closed());
        table.subscribers.push(subscriber);
        (table.entries.iter().map(|(uid, entry)| (uid.clone(), entry.state.clone())).collect(), changes)
    }

    pub fn assign(&self, assignment: Assignment) {
        let mut table = self.table.lock();
        if let Some(entry) = table.entries.get(&assignment.revision_uid) {
            entry.revision.reassign(assignment);
        } else if table.entries.len() >= MAX_REVISIONS {
            let message = format!("the namespace's runner has {MAX_REVISIONS} revisions, which is its limit");
            table.publish(&assignment.revision_uid, Some(LoadState::Invalid { message }));
        } else {
            drop(table);
            self.add(assignment, Storage::new(&self.options.state_directory));
        }
    }

    /// The requests that a removed revision has run to their end.
    pub fn remove(&self, uid: &str) {
        let mut table = self.table.lock();
        let _removed = table.entries.remove(uid);
        table.publish(uid, None);
        drop(table);
    }

    pub fn retain(&self, uids: HashSet<String>, served: &HashSet<String>) {
        let others = Vec::from_iter(self.table.lock().entries.keys().filter(|uid| !uids.contains(*uid)).cloned());
        others.iter().for_each(|uid| self.remove(uid));
        let Table { entries, readiness, .. } = &mut *self.table.lock();
        let unloaded = uids.into_iter().filter_map(|uid| match entries.get(&uid).map(|entry| &entry.state) {
            None | Some(LoadState::Loading) => Some((uid, false)),
            Some(LoadState::Retrying { .. }) => Some((uid, true)),
            Some(LoadState::Ready | LoadState::Invalid { .. }) => None,
        });
        readiness.await_all(unloaded, served);
    }

    /// For a revision whose assignment the controller cannot work out.
    pub fn keep(&self, uid: &str) {
        self.table.lock().readiness.record_failure(uid);
    }

    pub fn record_unserved(&self, uid: &str) {
        self.table.lock().readiness.record_unserved(uid);
    }

    fn add(&self, assignment: Assignment, storage: Storage) {
        let (uid, table) = (assignment.revision_uid.clone(), Arc::downgrade(&self.table));
        let revision = Arc::new(Revision::new(assignment, storage, self.options.clone()));
        let (running, loader, key) = (revision.clone(), self.loader.clone(), uid.clone());
        // Held until the entry is there, which the task's first report needs.
        let mut locked = self.table.lock();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let report = |state| drop(table.upgrade().inspect(|table| table.lock().set_state(&key, &running, state)));
            running.run(&loader, report).await;
        }));
        locked.entries.insert(uid.clone(), Entry { revision, state: LoadState::Loading, _task: task });
        locked.publish(&uid, Some(LoadState::Loading));
    }
}

impl Table {
    /// A revision may have been removed and assigned again while its first task was reporting.
    fn set_state(&mut self, uid: &str, revision: &Arc<Revision>, state: LoadState) {
        if let Some(entry) = self.entries.get_mut(uid)
            && Arc::ptr_eq(&entry.revision, revision)
            && entry.state != state
        {
            entry.state = state.clone();
            self.publish(uid, Some(state));
        }
    }

    fn publish(&mut self, uid: &str, state: Option<LoadState>) {
        self.subscribers.retain(|subscriber| subscriber.send((uid.into(), state.clone())).is_ok());
        match state {
            Some(LoadState::Loading) => {}
            Some(LoadState::Retrying { .. }) => self.readiness.record_failure(uid),
            Some(LoadState::Ready | LoadState::Invalid { .. }) | None => self.readiness.settle(uid),
        }
    }
}
