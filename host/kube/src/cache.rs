//! An indexed local copy of Kubernetes objects.
//!
//! A cache takes in what its owner writes as well as what its watch brings, so that a reconciler never acts on a
//! version older than its own last write.

mod store;
#[cfg(test)]
mod tests;

use std::{hash::Hash, pin::pin, sync::Arc};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::RwLock;
use tokio::sync::watch;

pub use self::store::Versioned;
use self::store::{Change, Store};
use crate::{Key, Kind, WatchBackoff, kind::ApiScope};

type Subscriber<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;

/// `I` is the type of the index's keys.
pub struct Cache<K, I = Key> {
    store: RwLock<Store<K, I>>,
    subscribers: RwLock<Vec<Subscriber<K>>>,
    changes: watch::Sender<()>,
    is_synced: watch::Sender<bool>,
}

impl<K: Kind> Default for Cache<K> {
    fn default() -> Self {
        Self::indexed(|_| Vec::new())
    }
}

impl<K: Versioned, I: Eq + Hash> Cache<K, I> {
    /// A cache in which [`Self::by_index`] finds an object by each key that `index` gives for it.
    pub fn indexed(index: fn(&K) -> Vec<I>) -> Self {
        let (subscribers, changes, is_synced) = Default::default();
        Self { store: RwLock::new(Store::new(index)), subscribers, changes, is_synced }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.store.read().get(key)
    }

    pub fn by_index(&self, key: &I) -> Vec<Arc<K>> {
        self.store.read().by_index(key)
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.read().all()
    }

    /// Calls `subscriber` with the old and the new version after each change, on the thread that made the change.
    /// It may read any cache, and must not block.
    pub fn subscribe(&self, subscriber: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static) {
        self.subscribers.write().push(Box::new(subscriber));
    }

    /// Marked as changed after each change.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Waits for the first full list.
    pub async fn synced(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.is_synced.subscribe().wait_for(|is_synced| *is_synced).await;
    }

    pub(crate) fn clear(&self) {
        self.update(Event::Init);
        self.update(Event::InitDone);
    }

    pub(crate) fn update(&self, event: Event<K>) {
        let is_list_done = matches!(event, Event::InitDone);
        let changes = match event {
            Event::Init => return self.store.write().begin_list(),
            Event::Apply(object) | Event::InitApply(object) => {
                Vec::from_iter(self.store.write().observe(object.into()))
            }
            Event::Delete(object) => Vec::from_iter(self.store.write().delete(&object)),
            Event::InitDone => self.store.write().end_list(),
        };
        self.publish(changes);
        if is_list_done {
            self.is_synced.send_replace(true);
        }
    }

    fn publish(&self, changes: impl IntoIterator<Item = Change<K>>) {
        for (old, new) in changes {
            self.subscribers.read().iter().for_each(|subscriber| subscriber(old.as_deref(), new.as_deref()));
            self.changes.send_replace(());
        }
    }
}

impl<K: Kind> Cache<K> {
    /// An object that exists and is not being deleted.
    pub fn get_live(&self, key: &Key) -> Option<Arc<K>> {
        self.get(key).filter(|object| object.meta().deletion_timestamp.is_none())
    }

    /// Takes in an object from the API server's answer to a request, unless the watch has brought something newer.
    pub fn insert(&self, object: K) -> Arc<K> {
        let object = Arc::new(compact(object));
        let change = self.store.write().insert(object.clone());
        self.publish(change);
        object
    }

    /// Follows the selected objects of every namespace, for ever.
    pub async fn watch(&self, client: &Client, selection: watcher::Config) {
        self.follow(Api::all(client.clone()), selection).await;
    }

    /// Follows the selected objects of one namespace, for ever.
    pub async fn watch_in(&self, client: &Client, namespace: &str, selection: watcher::Config) {
        self.follow(K::Scope::api(client.clone(), namespace), selection).await;
    }

    async fn follow(&self, api: Api<DeserializeGuard<K>>, selection: watcher::Config) {
        let mut events = pin!(watcher(api, selection).backoff(WatchBackoff::default()));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.on_event(event),
                Err(error) => tracing::warn!("cannot watch {}: {error}", K::plural(&())),
            }
        }
    }

    fn on_event(&self, event: Event<DeserializeGuard<K>>) {
        match event {
            Event::Init => self.update(Event::Init),
            Event::InitDone => self.update(Event::InitDone),
            Event::Apply(guard) | Event::InitApply(guard) => match guard.0 {
                Ok(object) => self.update(Event::Apply(compact(object))),
                // An earlier version that could be read stays in force.
                Err(ref invalid) => {
                    self.store.write().mark_listed(&guard);
                    tracing::warn!("ignoring the malformed {} {}: {}", K::kind(&()), Key::of(&guard), invalid.error);
                }
            },
            Event::Delete(guard) => {
                let change = self.store.write().delete(&guard);
                self.publish(change);
            }
        }
    }
}

/// The record of who wrote each field is often most of an object. And a parsed list has room for at least four items,
/// which for containers is several KiB, whereas a clone has no spare room.
fn compact<K: Resource + Clone>(mut object: K) -> K {
    object.meta_mut().managed_fields = None;
    object.clone()
}
