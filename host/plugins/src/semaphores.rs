//! A semaphore for each key, which exists only while it is held or awaited.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub struct Semaphores<K> {
    permits: usize,
    by_key: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Eq + Hash> Semaphores<K> {
    pub fn new(permits: usize) -> Self {
        Self { permits, by_key: Mutex::default() }
    }

    /// First come, first served. `count` is capped at the number of permits.
    pub async fn acquire(&self, key: K, count: usize) -> OwnedSemaphorePermit {
        let count = count.min(self.permits).try_into().unwrap_or(u32::MAX);
        self.get(key).acquire_many_owned(count).await.expect("nothing closes the semaphore")
    }

    fn get(&self, key: K) -> Arc<Semaphore> {
        let mut by_key = self.by_key.lock();
        by_key.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(self.permits));
            by_key.retain(|_, other| other.strong_count() > 0);
            by_key.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}
