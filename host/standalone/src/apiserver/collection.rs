//! The objects of one kind, and their recent changes.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

use parking_lot::RwLock;
use tokio::sync::{Mutex, OwnedMutexGuard, broadcast, watch};

use crate::apiserver::{
    error::{ApiError, ApiResult},
    kinds::Kind,
    object::Object,
};

/// Bounds the recent changes that are kept for watches that resume.
const MAX_HISTORY_BYTES: usize = 256 << 10;
/// How many changes a watch can fall behind.
const MAX_WATCH_LAG: usize = 1024;

/// By namespace and name.
pub type Objects = BTreeMap<(String, String), Arc<Object>>;

pub struct Change {
    pub version: u64,
    pub old: Option<Arc<Object>>,
    /// For a removal, the last state.
    pub new: Arc<Object>,
    pub is_removal: bool,
}

/// Each kind has a write lock of its own, so that a write to a Pod never waits for the disk.
pub struct Collection {
    pub kind: Kind,
    contents: RwLock<Contents>,
    changes: broadcast::Sender<Arc<Change>>,
    changed: watch::Sender<()>,
    write_lock: Arc<Mutex<()>>,
}

struct Contents {
    objects: Objects,
    version: u64,
    history: VecDeque<Arc<Change>>,
    history_bytes: usize,
    /// `history` has every change after this version.
    history_from: u64,
}

/// Holds a collection's write lock.
pub struct WriteGuard {
    pub collection: Arc<Collection>,
    _guard: OwnedMutexGuard<()>,
}

/// The items with which a watch starts, and every later change, with no gap between them.
pub struct Subscription<T> {
    pub initial: Vec<Arc<T>>,
    pub version: u64,
    pub changes: broadcast::Receiver<Arc<Change>>,
}

impl Collection {
    pub fn new(kind: Kind, objects: Objects, version: u64) -> Self {
        let contents = Contents { objects, version, history: VecDeque::new(), history_bytes: 0, history_from: version };
        let (changes, changed) = (broadcast::Sender::new(MAX_WATCH_LAG), watch::Sender::default());
        Self { kind, contents: RwLock::new(contents), changes, changed, write_lock: Arc::default() }
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<Arc<Object>> {
        self.contents.read().objects.get(&(namespace.into(), name.into())).cloned()
    }

    pub fn find(&self, namespace: &str, name: &str) -> ApiResult<Arc<Object>> {
        self.get(namespace, name).ok_or_else(|| ApiError::not_found(&self.kind, name))
    }

    pub fn list(&self) -> Vec<Arc<Object>> {
        self.contents.read().objects.values().cloned().collect()
    }

    /// Marked as changed after each write.
    pub fn changed(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub fn snapshot(&self) -> Subscription<Object> {
        let contents = self.contents.read();
        let initial = contents.objects.values().cloned().collect();
        Subscription { initial, version: contents.version, changes: self.changes.subscribe() }
    }

    /// `None` if `version` is too old, or from an earlier run of the process.
    pub fn since(&self, version: u64) -> Option<Subscription<Change>> {
        let contents = self.contents.read();
        (contents.history_from..=contents.version).contains(&version).then(|| Subscription {
            initial: contents.history.iter().filter(|change| change.version > version).cloned().collect(),
            version,
            changes: self.changes.subscribe(),
        })
    }

    pub async fn lock(self: &Arc<Self>) -> WriteGuard {
        WriteGuard { collection: self.clone(), _guard: self.write_lock.clone().lock_owned().await }
    }

    /// `None` if the lock is held.
    pub fn try_lock(self: &Arc<Self>) -> Option<WriteGuard> {
        Some(WriteGuard { collection: self.clone(), _guard: self.write_lock.clone().try_lock_owned().ok()? })
    }

    pub fn publish(&self, version: u64, new: Arc<Object>, is_removal: bool) {
        let contents = &mut *self.contents.write();
        let old = match is_removal {
            true => contents.objects.remove(&new.key()),
            false => contents.objects.insert(new.key(), new.clone()),
        };
        while contents.history_bytes > MAX_HISTORY_BYTES
            && let Some(oldest) = contents.history.pop_front()
        {
            contents.history_bytes -= oldest.new.json.len();
            contents.history_from = oldest.version;
        }
        let change = Arc::new(Change { version, old, new, is_removal });
        contents.version = version;
        contents.history_bytes += change.new.json.len();
        contents.history.push_back(change.clone());
        self.changed.send_replace(());
        // This fails only if there is no watch.
        let _ = self.changes.send(change);
    }
}
