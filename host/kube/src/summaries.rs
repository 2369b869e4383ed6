//! Follows a kind for a reader that needs only a small value of each object, and so keeps no object.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
};

use futures::StreamExt;
use kube::{
    Api, Client,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{Key, Kind, WatchBackoff};

type Subscriber<V> = Box<dyn Fn(&Key, Option<&V>, Option<&V>) + Send + Sync>;

/// `V` is the summary of one object of the kind `K`.
pub struct Summaries<K, V> {
    summarize: fn(&K) -> V,
    subscriber: Subscriber<V>,
    values: RwLock<HashMap<Key, V>>,
    changes: watch::Sender<()>,
}

impl<K: Kind, V: Clone + PartialEq> Summaries<K, V> {
    pub fn new(summarize: fn(&K) -> V) -> Self {
        Self { summarize, subscriber: Box::new(|_, _, _| {}), values: RwLock::default(), changes: Default::default() }
    }

    /// Calls `subscriber` with the old and the new summary whenever they differ. It must not block.
    pub fn on_change(self, subscriber: impl Fn(&Key, Option<&V>, Option<&V>) + Send + Sync + 'static) -> Self {
        Self { subscriber: Box::new(subscriber), ..self }
    }

    pub fn get(&self, key: &Key) -> Option<V> {
        self.values.read().get(key).cloned()
    }

    pub fn keys(&self) -> Vec<Key> {
        self.values.read().keys().cloned().collect()
    }

    /// Marked as changed when a summary comes, changes or goes.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Follows the selected objects of every namespace, for ever.
    pub async fn watch(&self, client: &Client, selection: watcher::Config) {
        let mut events = pin!(watcher(Api::all(client.clone()), selection).backoff(WatchBackoff::default()));
        let mut unlisted = HashSet::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => self.on_event(event, &mut unlisted),
                Err(error) => tracing::warn!("cannot watch {}: {error}", K::plural(&())),
            }
        }
    }

    /// `unlisted` has the objects that the list which is under way has not shown yet.
    fn on_event(&self, event: Event<DeserializeGuard<K>>, unlisted: &mut HashSet<Key>) {
        match event {
            Event::Init => *unlisted = self.keys().into_iter().collect(),
            Event::InitDone => std::mem::take(unlisted).into_iter().for_each(|key| self.set(key, None)),
            Event::Apply(guard) | Event::InitApply(guard) => {
                let key = Key::of(&guard);
                unlisted.remove(&key);
                // A malformed object keeps its earlier summary.
                if let Ok(object) = &guard.0 {
                    self.set(key, Some((self.summarize)(object)));
                }
            }
            Event::Delete(guard) => self.set(Key::of(&guard), None),
        }
    }

    fn set(&self, key: Key, new: Option<V>) {
        let old = match &new {
            Some(new) => self.values.write().insert(key.clone(), new.clone()),
            None => self.values.write().remove(&key),
        };
        if old != new {
            (self.subscriber)(&key, old.as_ref(), new.as_ref());
            self.changes.send_replace(());
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_a_new_summary_is_a_change_and_a_list_removes_what_it_lacks() {
        let (sender, changes) = mpsc::channel();
        let summaries = Summaries::new(|map: &ConfigMap| map.immutable == Some(true))
            .on_change(move |key, old, new| sender.send((key.name.clone(), old.copied(), new.copied())).unwrap());
        let map = |name: &str, immutable: bool| {
            DeserializeGuard(Ok(from_value(json!({"metadata": {"name": name}, "immutable": immutable})).unwrap()))
        };
        let mut unlisted = HashSet::new();
        for (event, expected) in [
            (Event::Apply(map("a", false)), Some(("a", None, Some(false)))),
            (Event::Apply(map("a", false)), None),
            (Event::Apply(map("b", false)), Some(("b", None, Some(false)))),
            (Event::Init, None),
            (Event::InitApply(map("a", true)), Some(("a", Some(false), Some(true)))),
            (Event::InitDone, Some(("b", Some(false), None))),
            (Event::Delete(map("a", true)), Some(("a", Some(true), None))),
        ] {
            summaries.on_event(event, &mut unlisted);
            assert_eq!(changes.try_recv().ok(), expected.map(|(name, old, new)| (name.to_owned(), old, new)));
        }
        assert!(summaries.keys().is_empty());
    }
}
