//! The objects and their index, and the rules for which of two versions stands.

use std::{
    collections::{BTreeSet, HashMap, HashSet, VecDeque},
    hash::Hash,
    sync::Arc,
};

use kube::Resource;

use crate::Key;

/// How many deletions to remember. An answer can be late by one request, so a few would do.
const TOMBSTONES: usize = 256;

/// What a store must know of an object.
pub trait Versioned {
    fn key(&self) -> Key;
    fn object_uid(&self) -> Option<&str>;
    /// Within one kind, the API server's resource versions are increasing integers.
    fn version(&self) -> Option<u128>;
}

impl<K: Resource> Versioned for K {
    fn key(&self) -> Key {
        Key::of(self)
    }

    fn object_uid(&self) -> Option<&str> {
        self.meta().uid.as_deref()
    }

    fn version(&self) -> Option<u128> {
        self.meta().resource_version.as_ref()?.parse().ok()
    }
}

/// The old and the new version.
pub type Change<K> = (Option<Arc<K>>, Option<Arc<K>>);

pub struct Store<K, I> {
    objects: HashMap<Key, Arc<K>>,
    index_of: fn(&K) -> Vec<I>,
    index: HashMap<I, BTreeSet<Key>>,
    deleted: VecDeque<String>,
    list: Option<List>,
}

/// A list that is under way. It shows the objects as they were at some moment after it began.
struct List {
    /// The objects from before it began that it has not shown yet.
    stale: HashSet<Key>,
    /// The objects that have been written since it began, and that it has not shown yet.
    written: HashSet<Key>,
    /// The highest version that it has shown. It knows of every write up to that.
    newest: Option<u128>,
}

impl<K: Versioned, I: Eq + Hash> Store<K, I> {
    pub fn new(index_of: fn(&K) -> Vec<I>) -> Self {
        Self { objects: HashMap::new(), index_of, index: HashMap::new(), deleted: VecDeque::new(), list: None }
    }

    pub fn get(&self, key: &Key) -> Option<Arc<K>> {
        self.objects.get(key).cloned()
    }

    pub fn by_index(&self, key: &I) -> Vec<Arc<K>> {
        self.index.get(key).into_iter().flatten().filter_map(|key| self.get(key)).collect()
    }

    pub fn all(&self) -> Vec<Arc<K>> {
        self.objects.values().cloned().collect()
    }

    pub fn insert(&mut self, object: Arc<K>) -> Option<Change<K>> {
        let is_deleted = self.deleted.iter().any(|uid| Some(&**uid) == object.object_uid());
        if is_deleted || !self.is_newer(&object) {
            return None;
        }
        let key = object.key();
        if let Some(list) = &mut self.list {
            list.stale.remove(&key);
            list.written.insert(key.clone());
        }
        Some(self.replace(key, Some(object)))
    }

    /// A list overrules what was known before it began even if it goes back in time, as it does after etcd is restored.
    pub fn observe(&mut self, object: Arc<K>) -> Option<Change<K>> {
        let (key, is_stale) = (object.key(), self.mark_listed(&*object));
        // An aggregated API may have versions that are not numbers.
        let differs = self.get(&key).is_none_or(|old| old.version().is_none() || old.version() != object.version());
        (differs && (is_stale || self.is_newer(&object))).then(|| self.replace(key, Some(object)))
    }

    pub fn delete(&mut self, object: &impl Versioned) -> Option<Change<K>> {
        let (key, uid) = (object.key(), object.object_uid());
        self.deleted.truncate(TOMBSTONES);
        self.deleted.push_front(uid.unwrap_or_default().into());
        (self.get(&key)?.object_uid() == uid).then(|| self.replace(key, None))
    }

    pub fn begin_list(&mut self) {
        self.list = Some(List { stale: self.objects.keys().cloned().collect(), written: HashSet::new(), newest: None });
    }

    /// Returns whether the stored version is from before the list began.
    pub fn mark_listed(&mut self, object: &impl Versioned) -> bool {
        let (Some(list), key) = (&mut self.list, object.key()) else { return false };
        list.newest = list.newest.max(object.version());
        list.written.remove(&key);
        list.stale.remove(&key)
    }

    /// Removes the objects that the list lacks, except those that may have been written after its moment.
    pub fn end_list(&mut self) -> Vec<Change<K>> {
        let Some(List { stale, written, newest }) = self.list.take() else { return Vec::new() };
        let written = written.iter().filter_map(|key| self.get(key)).filter(|object| object.version() <= newest);
        let gone = Vec::from_iter(stale.iter().filter_map(|key| self.get(key)).chain(written));
        gone.iter().filter_map(|object| self.delete(&**object)).collect()
    }

    fn is_newer(&self, object: &K) -> bool {
        let known = self.objects.get(&object.key()).and_then(|old| old.version());
        known.zip(object.version()).is_none_or(|(known, new)| new > known)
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
