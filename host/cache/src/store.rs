//! The objects and their index, and the rules for which of two versions stands.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    sync::Arc,
};

use kube::Resource;

use crate::Key;

/// How many deletions to remember. An answer can be late by one request, so a few would do.
const TOMBSTONES: usize = 256;

/// The old and the new version.
pub type Change<K> = (Option<Arc<K>>, Option<Arc<K>>);

pub struct Store<K> {
    objects: HashMap<Key, Arc<K>>,
    index_of: fn(&K) -> Vec<Key>,
    index: HashMap<Key, BTreeSet<Key>>,
    deleted: VecDeque<String>,
    /// During a list, the objects that it has not shown yet.
    unlisted: Option<HashSet<Key>>,
}

impl<K: Resource> Store<K> {
    pub fn new(index_of: fn(&K) -> Vec<Key>) -> Self {
        Self { objects: HashMap::new(), index_of, index: HashMap::new(), deleted: VecDeque::new(), unlisted: None }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.get(key).cloned()
    }

    pub fn related(&self, key: &Key) -> Vec<Arc<K>> {
        self.index.get(key).into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.objects.values().cloned().collect()
    }

    pub fn learn(&mut self, object: Arc<K>) -> Option<Change<K>> {
        let is_deleted = object.meta().uid.as_ref().is_some_and(|uid| self.deleted.contains(uid));
        (!is_deleted && self.is_newer(&object)).then(|| self.replace(Key::of(&*object), Some(object)))
    }

    /// A list is believed even if it goes back in time. The watch that follows it brings anything newer again.
    pub fn observe(&mut self, object: Arc<K>) -> Option<Change<K>> {
        let key = Key::of(&*object);
        let differs = self.get(&key).is_none_or(|old| old.meta().resource_version != object.meta().resource_version);
        (differs && (self.unlisted.is_some() || self.is_newer(&object))).then(|| self.replace(key, Some(object)))
    }

    pub fn delete(&mut self, key: &Key, uid: Option<&str>) -> Option<Change<K>> {
        self.deleted.truncate(TOMBSTONES);
        self.deleted.push_front(uid.unwrap_or_default().into());
        (self.get(key)?.meta().uid.as_deref() == uid).then(|| self.replace(key.clone(), None))
    }

    pub fn begin_list(&mut self) {
        self.unlisted = Some(self.objects.keys().cloned().collect());
    }

    pub fn mark_listed(&mut self, key: &Key) {
        if let Some(unlisted) = &mut self.unlisted {
            unlisted.remove(key);
        }
    }

    pub fn end_list(&mut self) -> Vec<Change<K>> {
        self.unlisted.take().into_iter().flatten().map(|key| self.replace(key, None)).collect()
    }

    /// Within one kind, the API server's resource versions are increasing integers.
    fn is_newer(&self, object: &K) -> bool {
        let version = |object: &K| object.meta().resource_version.as_ref()?.parse::<u128>().ok();
        let known = self.objects.get(&Key::of(object)).and_then(|old| version(old));
        known.zip(version(object)).is_none_or(|(known, new)| new > known)
    }

    fn replace(&mut self, key: Key, new: Option<Arc<K>>) -> Change<K> {
        let old = self.objects.remove(&key);
        for entry in old.iter().flat_map(|old| (self.index_of)(old)) {
            if self.index.get_mut(&entry).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.index.remove(&entry);
            }
        }
        if let Some(new) = &new {
            for entry in (self.index_of)(new) {
                self.index.entry(entry).or_default().insert(key.clone());
            }
            self.objects.insert(key, new.clone());
        }
        (old, new)
    }
}
