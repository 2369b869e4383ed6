//! The ConfigMaps and Secrets of each Revision that is in a runner. A change to one queues the Revision.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use ebb_api::serving::Revision;
use ebb_kube::{
    Key,
    queue::Queue,
    sources::{Data, Source, SourceCache, SourceKind, Waker},
};
use kube::Client;
use parking_lot::Mutex;

use crate::work_item::WorkItem;

pub struct RevisionSources {
    cache: Arc<SourceCache>,
    queue: Arc<Queue<WorkItem>>,
    readers: Mutex<HashMap<Key, Arc<Reader>>>,
}

/// For one Revision.
pub struct Reader {
    cache: Arc<SourceCache>,
    key: Key,
    uid: Option<String>,
    waker: Arc<Waker>,
    held: Mutex<HashMap<(SourceKind, String), Held>>,
    is_assigned: AtomicBool,
}

struct Held {
    source: Arc<Source>,
    last: Option<Arc<Data>>,
}

pub enum Reading {
    Present(Arc<Data>),
    /// With the entries that it last had.
    Deleted(Arc<Data>),
    Missing,
}

impl RevisionSources {
    pub fn new(client: Client, queue: Arc<Queue<WorkItem>>) -> Self {
        Self { cache: Arc::new(SourceCache::new(client)), queue, readers: Mutex::default() }
    }

    pub(super) fn of(&self, revision: &Revision) -> Arc<Reader> {
        let (key, uid, mut readers) = (Key::of(revision), &revision.metadata.uid, self.readers.lock());
        readers.get(&key).filter(|reader| reader.uid == *uid).cloned().unwrap_or_else(|| {
            let (queue, item) = (self.queue.clone(), WorkItem::Revision(key.clone()));
            let reader = Arc::new(Reader {
                cache: self.cache.clone(),
                key: key.clone(),
                uid: uid.clone(),
                waker: Arc::new(move || queue.add(item.clone())),
                held: Mutex::default(),
                is_assigned: false.into(),
            });
            readers.insert(key, reader.clone());
            reader
        })
    }

    pub(super) fn forget(&self, key: &Key) {
        self.readers.lock().remove(key);
    }
}

impl Reader {
    pub async fn read(&self, kind: SourceKind, name: &str) -> kube::Result<Reading> {
        let id = (kind, name.to_owned());
        let subscribe = || Held { source: self.cache.subscribe(kind, self.key.sibling(name), &self.waker), last: None };
        let source = self.held.lock().entry(id.clone()).or_insert_with(subscribe).source.clone();
        let found = source.read().await?;
        let mut held = self.held.lock();
        let last = &mut held.entry(id).or_insert(Held { source, last: None }).last;
        Ok(match found {
            Some(data) => Reading::Present(last.insert(data).clone()),
            None => last.clone().map_or(Reading::Missing, Reading::Deleted),
        })
    }

    /// Whether the runners have been given an assignment that was made from these sources.
    pub fn is_assigned(&self) -> bool {
        self.is_assigned.load(Relaxed)
    }

    pub fn set_assigned(&self, is_assigned: bool) {
        self.is_assigned.store(is_assigned, Relaxed);
    }
}
