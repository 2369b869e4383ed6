//! What keeps junk tokens from filling the memory or flooding the API server.

use std::{collections::HashMap, net::IpAddr, time::Duration};

use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use tokio::time::Instant;

pub const WINDOW: Duration = Duration::from_secs(10);
pub const REVIEWS_PER_ADDRESS: usize = 10;
pub const REVIEWS_IN_ALL: usize = 100;

/// More than the budget lets in during the minute for which a token is cached.
const MAX_ENTRIES: usize = 1024;

/// How many callers may still cause a review in the current window.
pub struct Budget(Mutex<(Instant, Vec<IpAddr>)>);

impl Default for Budget {
    fn default() -> Self {
        Self(Mutex::new((Instant::now(), Vec::new())))
    }
}

impl Budget {
    pub fn try_spend(&self, caller: IpAddr) -> bool {
        let (start, callers) = &mut *self.0.lock();
        if start.elapsed() >= WINDOW {
            (*start, *callers) = (Instant::now(), Vec::new());
        }
        let own = callers.iter().filter(|earlier| **earlier == caller).count();
        let has_room = own < REVIEWS_PER_ADDRESS && callers.len() < REVIEWS_IN_ALL;
        callers.extend(has_room.then_some(caller));
        has_room
    }
}

/// Keeps only a hash of each key, and takes no new entry while it is full.
#[derive(Default)]
pub struct ExpiringCache<V>(Mutex<HashMap<Vec<u8>, (Instant, V)>>);

impl<V: Clone> ExpiringCache<V> {
    pub fn get(&self, key: &str) -> Option<V> {
        self.0.lock().get(&hash(key)).filter(|(end, _)| Instant::now() < *end).map(|(_, value)| value.clone())
    }

    pub fn insert(&self, key: &str, value: V, lifetime: Duration) {
        let (mut entries, now) = (self.0.lock(), Instant::now());
        entries.retain(|_, (end, _)| now < *end);
        if entries.len() < MAX_ENTRIES {
            entries.insert(hash(key), (now + lifetime, value));
        }
    }
}

fn hash(key: &str) -> Vec<u8> {
    digest(&SHA256, key.as_bytes()).as_ref().into()
}
