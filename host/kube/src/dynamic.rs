//! Dynamic informers: watches of any kind, which run only while something subscribes to them.

mod informer;
pub(crate) mod object;
mod scope;

use std::{
    collections::HashMap,
    fmt::Display,
    hash::Hash,
    sync::{Arc, Weak},
};

use kube::Client;
use parking_lot::Mutex;

use self::informer::{Informer, Waker};
pub use self::{
    informer::DiscoveredKind,
    object::{RawObject, owners},
    scope::{KindName, Selector, Unavailable, WatchScope},
};
use crate::queue::Queue;

pub struct Informers {
    client: Client,
    watches: Mutex<HashMap<WatchScope, Weak<Informer>>>,
}

impl Informers {
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, watches: Mutex::default() })
    }

    /// A subscription that puts `task` on `queue` when anything that it has listed changes.
    pub fn subscribe<T>(self: &Arc<Self>, queue: &Arc<Queue<T>>, task: T) -> Subscription
    where
        T: Clone + Ord + Hash + Display + Send + Sync + 'static,
    {
        let queue = queue.clone();
        Subscription {
            informers: self.clone(),
            waker: Arc::new(move || queue.add(task.clone())),
            held: Mutex::default(),
        }
    }

    fn watch(&self, scope: WatchScope) -> Arc<Informer> {
        let mut watches = self.watches.lock();
        watches.get(&scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let watch = Informer::start(self.client.clone(), scope.clone());
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(scope, Arc::downgrade(&watch));
            watch
        })
    }
}

/// What one reconciliation has looked at. Keep it until the next has finished, so that the watches live on.
pub struct Subscription {
    informers: Arc<Informers>,
    waker: Arc<Waker>,
    held: Mutex<Vec<Arc<Informer>>>,
}

impl Subscription {
    /// Waits for the first list, if the watch is new.
    pub async fn list(&self, scope: WatchScope, selector: Selector) -> Result<Vec<Arc<RawObject>>, Unavailable> {
        let watch = self.hold(scope).await;
        watch.list(selector, &self.waker)
    }

    /// How to write the kind.
    pub async fn kind(&self, scope: WatchScope) -> Result<DiscoveredKind, Unavailable> {
        self.hold(scope).await.kind()
    }

    pub fn is_empty(&self) -> bool {
        self.held.lock().is_empty()
    }

    async fn hold(&self, scope: WatchScope) -> Arc<Informer> {
        let watch = self.informers.watch(scope);
        self.held.lock().push(watch.clone());
        watch.synced().await;
        watch
    }
}
