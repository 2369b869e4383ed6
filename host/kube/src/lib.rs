//! Indexed local copies of Kubernetes objects.
//!
//! A cache takes in what its owner writes as well as what its watch brings, so that a reconciler never acts on a
//! version older than its own last write.

mod key;
mod retry;
mod store;

use std::{fmt::Debug, pin::pin, sync::Arc};

use futures::StreamExt;
pub use key::Key;
use kube::{
    Api, Client, Resource,
    core::{DeserializeGuard, NamespaceResourceScope},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::RwLock;
pub use retry::Pauses;
use serde::de::DeserializeOwned;
use store::{Change, Store};
use tokio::sync::watch;

/// What a cached kind must be.
pub trait Kind: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static> Kind for K {}

type Subscriber<K> = Box<dyn Fn(Option<&K>, Option<&K>) + Send + Sync>;

pub struct Cache<K> {
    store: RwLock<Store<K>>,
    subscribers: RwLock<Vec<Subscriber<K>>>,
    filled: watch::Sender<bool>,
}

impl<K: Kind> Default for Cache<K> {
    fn default() -> Self {
        Self::indexed(|_| Vec::new())
    }
}

impl<K: Kind> Cache<K> {
    /// A cache in which [`Self::related`] finds an object by each key that `index` gives for it.
    pub fn indexed(index: fn(&K) -> Vec<Key>) -> Self {
        Self {
            store: RwLock::new(Store::new(index)),
            subscribers: RwLock::default(),
            filled: watch::Sender::new(false),
        }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.store.read().get(key)
    }

    pub fn related(&self, key: &Key) -> Vec<Arc<K>> {
        self.store.read().related(key)
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.store.read().all()
    }

    /// Calls `subscriber` with the old and the new version after each change. It may read any cache, and must not block.
    pub fn subscribe(&self, subscriber: impl Fn(Option<&K>, Option<&K>) + Send + Sync + 'static) {
        self.subscribers.write().push(Box::new(subscriber));
    }

    /// Marked as changed after each change.
    pub fn changes(&self) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        self.subscribe(move |_, _| sender.send_replace(()));
        receiver
    }

    /// Takes in an object from the API server's answer to a request, unless the watch has brought something newer.
    pub fn learn(&self, object: K) -> Arc<K> {
        let object = slim(object);
        let change = self.store.write().learn(object.clone());
        self.publish(change);
        object
    }

    /// Waits for the first full list.
    pub async fn filled(&self) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.filled.subscribe().wait_for(|filled| *filled).await;
    }

    /// Follows the selected objects of every namespace, for ever.
    pub async fn watch(&self, client: &Client, selection: watcher::Config) {
        self.follow(Api::all(client.clone()), selection).await;
    }

    /// Follows the selected objects of one namespace, for ever.
    pub async fn watch_in(&self, client: &Client, namespace: &str, selection: watcher::Config)
    where
        K: Resource<Scope = NamespaceResourceScope>,
    {
        self.follow(Api::namespaced(client.clone(), namespace), selection).await;
    }

    async fn follow(&self, api: Api<DeserializeGuard<K>>, selection: watcher::Config) {
        let mut events = pin!(watcher(api, selection).backoff(Pauses::default()));
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.apply(event),
                Err(error) => tracing::warn!("cannot watch {}: {error}", K::plural(&())),
            }
        }
    }

    fn apply(&self, event: Event<DeserializeGuard<K>>) {
        match event {
            Event::Init => self.store.write().begin_list(),
            Event::Apply(guard) | Event::InitApply(guard) => match guard.0 {
                Ok(object) => {
                    let change = self.store.write().observe(slim(object));
                    self.publish(change);
                }
                // An earlier version that could be read stays in force.
                Err(ref invalid) => {
                    self.store.write().mark_listed(&guard);
                    tracing::warn!("ignoring the malformed {} {}: {}", K::kind(&()), Key::of(&guard), invalid.error);
                }
            },
            Event::Delete(guard) => {
                let change = self.store.write().delete(&Key::of(&guard), guard.meta().uid.as_deref());
                self.publish(change);
            }
            Event::InitDone => {
                let changes = self.store.write().end_list();
                self.publish(changes);
                self.filled.send_replace(true);
            }
        }
    }

    fn publish(&self, changes: impl IntoIterator<Item = Change<K>>) {
        for (old, new) in changes {
            self.subscribers.read().iter().for_each(|subscriber| subscriber(old.as_deref(), new.as_deref()));
        }
    }
}

/// The record of who wrote each field is often most of an object.
fn slim<K: Resource>(mut object: K) -> Arc<K> {
    object.meta_mut().managed_fields = None;
    Arc::new(object)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use kube::ResourceExt;
    use parking_lot::Mutex;
    use serde_json::{Value, json};

    use super::*;

    fn map(name: &str, uid: &str, version: u32, data: Value) -> DeserializeGuard<ConfigMap> {
        let metadata = json!({"namespace": "n", "name": name, "uid": uid, "resourceVersion": version.to_string()});
        serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap()
    }

    fn version(cache: &Cache<ConfigMap>, name: &str) -> Option<String> {
        cache.get(&Key::new("n", name))?.resource_version()
    }

    #[test]
    fn neither_a_late_event_nor_a_late_answer_turns_time_back() {
        let cache = Cache::default();
        cache.learn(map("a", "1", 10, json!({})).0.unwrap());
        cache.apply(Event::Apply(map("a", "1", 9, json!({}))));
        assert_eq!(version(&cache, "a").unwrap(), "10");

        cache.apply(Event::Delete(map("a", "1", 12, json!({}))));
        cache.learn(map("a", "1", 11, json!({})).0.unwrap());
        assert_eq!(version(&cache, "a"), None);

        cache.learn(map("a", "2", 20, json!({})).0.unwrap());
        cache.apply(Event::Delete(map("a", "1", 12, json!({}))));
        assert_eq!(version(&cache, "a").unwrap(), "20");
    }

    #[test]
    fn new_list_drops_what_it_lacks_and_keeps_the_last_readable_version() {
        let cache = Cache::<ConfigMap>::default();
        let removed = Arc::new(Mutex::new(Vec::new()));
        let log = removed.clone();
        cache.subscribe(move |old, new| log.lock().extend(old.filter(|_| new.is_none()).map(ResourceExt::name_any)));
        for name in ["gone", "spoiled", "restored"] {
            cache.apply(Event::Apply(map(name, name, 5, json!({}))));
        }

        cache.apply(Event::Init);
        cache.apply(Event::InitApply(map("spoiled", "spoiled", 6, json!("not a map"))));
        // After the API server is restored from a backup, versions are lower than before.
        cache.apply(Event::InitApply(map("restored", "restored", 2, json!({}))));
        cache.apply(Event::InitDone);
        assert_eq!(*removed.lock(), ["gone"]);
        assert_eq!(version(&cache, "spoiled").unwrap(), "5");
        assert_eq!(version(&cache, "restored").unwrap(), "2");
    }

    #[test]
    fn new_list_undoes_no_write_that_is_made_while_it_runs() {
        let cache = Cache::default();
        let write = |name, uid, version| cache.learn(map(name, uid, version, json!({})).0.unwrap());
        write("updated", "1", 5);
        write("recreated", "2", 6);
        write("overtaken", "3", 7);

        cache.apply(Event::Init);
        write("updated", "1", 21);
        write("recreated", "4", 22);
        write("created", "5", 23);
        write("overtaken", "3", 11);
        cache.apply(Event::InitApply(map("updated", "1", 5, json!({}))));
        cache.apply(Event::InitApply(map("overtaken", "3", 12, json!({}))));
        cache.apply(Event::InitDone);
        let versions = ["updated", "recreated", "created", "overtaken"].map(|name| version(&cache, name));
        assert_eq!(versions.each_ref().map(Option::as_deref), ["21", "22", "23", "12"].map(Some));
    }

    #[test]
    fn late_answer_brings_back_nothing_that_a_list_has_found_deleted() {
        let cache = Cache::default();
        let answer = |name, version| cache.learn(map(name, name, version, json!({})).0.unwrap());
        answer("after", 5);
        cache.apply(Event::Init);
        answer("during", 6);
        cache.apply(Event::InitApply(map("other", "other", 10, json!({}))));
        cache.apply(Event::InitDone);
        answer("after", 7);
        assert_eq!([version(&cache, "during"), version(&cache, "after")], [None, None]);
    }

    #[test]
    fn index_follows_changes() {
        let cache =
            Cache::<ConfigMap>::indexed(|map| map.data.iter().flatten().map(|(to, _)| Key::new("n", to)).collect());
        let related = |name| cache.related(&Key::new("n", name)).len();
        cache.apply(Event::Apply(map("a", "1", 1, json!({"x": "", "y": ""}))));
        cache.apply(Event::Apply(map("b", "2", 2, json!({"y": ""}))));
        assert_eq!([related("x"), related("y")], [1, 2]);
        cache.apply(Event::Apply(map("a", "1", 3, json!({"y": ""}))));
        cache.apply(Event::Delete(map("b", "2", 4, json!({}))));
        assert_eq!([related("x"), related("y")], [0, 1]);
    }
}
