//! Watches of any kind, which run only while something is interested in them.

mod watch;

use std::{
    collections::HashMap,
    fmt::Display,
    hash::Hash,
    sync::{Arc, Weak},
};

use ebb_kube::Key;
use kube::Client;
use parking_lot::Mutex;
use watch::Watch;
pub use watch::{Absence, Found, Resource};

use crate::queue::Queue;

/// What one watch covers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Scope {
    pub api_version: String,
    pub kind: String,
    /// `None` for all.
    pub namespace: Option<String>,
    pub labels: &'static str,
    pub fields: &'static str,
}

impl Scope {
    pub fn of(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), ..Self::default() }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }
}

/// The objects of a watch that one asks for, and is woken by.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Topic {
    /// Also every object of cluster scope, under the empty name.
    Namespace(String),
    Object(Key),
    /// The EndpointSlices of this Service.
    Service(Key),
    /// What has this build's label.
    Build(Key),
    /// What was written for this owner: see [`crate::objects`].
    Owner(String),
}

type Waker = dyn Fn() + Send + Sync;

pub struct Observer {
    client: Client,
    watches: Mutex<HashMap<Scope, Weak<Watch>>>,
}

impl Observer {
    pub fn new(client: Client) -> Arc<Self> {
        Arc::new(Self { client, watches: Mutex::default() })
    }

    /// An interest that puts `task` on `queue` when anything that it has seen changes.
    pub fn interest<T>(self: &Arc<Self>, queue: &Arc<Queue<T>>, task: T) -> Interest
    where
        T: Clone + Ord + Hash + Display + Send + Sync + 'static,
    {
        let queue = queue.clone();
        Interest { observer: self.clone(), waker: Arc::new(move || queue.add(task.clone())), held: Mutex::default() }
    }

    fn watch(&self, scope: Scope) -> Arc<Watch> {
        let mut watches = self.watches.lock();
        watches.get(&scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let watch = Watch::start(self.client.clone(), scope.clone());
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(scope, Arc::downgrade(&watch));
            watch
        })
    }
}

/// What one reconciliation has looked at. Keep it until the next has finished, so that the watches live on.
pub struct Interest {
    observer: Arc<Observer>,
    waker: Arc<Waker>,
    held: Mutex<Vec<Arc<Watch>>>,
}

impl Interest {
    /// Waits for the first list, if the watch is new.
    pub async fn see(&self, scope: Scope, topic: Topic) -> Result<Vec<Arc<Found>>, Absence> {
        let watch = self.hold(scope).await;
        watch.select(topic, &self.waker)
    }

    /// How to write the kind.
    pub async fn resource(&self, scope: Scope) -> Result<Resource, Absence> {
        self.hold(scope).await.resource()
    }

    pub fn is_empty(&self) -> bool {
        self.held.lock().is_empty()
    }

    async fn hold(&self, scope: Scope) -> Arc<Watch> {
        let watch = self.observer.watch(scope);
        self.held.lock().push(watch.clone());
        watch.settled().await;
        watch
    }
}
