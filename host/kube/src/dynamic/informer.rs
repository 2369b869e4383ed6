//! One watch of a kind that is found by discovery, and may be installed or removed while ebb runs.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use futures::TryStreamExt;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject},
    core::GroupVersion,
    discovery,
    runtime::watcher::{self, Event, watcher},
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::{
    object::RawObject,
    scope::{Selector, Unavailable, WatchScope},
};
use crate::{Cache, exit_on_panic};

/// How often a watch that cannot start tries again. Nothing tells ebb when a kind is installed or a role is granted.
const RETRY: Duration = Duration::from_secs(1);

pub type Waker = dyn Fn() + Send + Sync;

#[derive(Clone)]
pub struct DiscoveredKind {
    pub api: ApiResource,
    pub is_namespaced: bool,
}

pub struct Informer {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    cache: Cache<RawObject, Selector>,
    kind: Mutex<Result<DiscoveredKind, Unavailable>>,
    wakers: Arc<Mutex<Wakers>>,
}

#[derive(Default)]
struct Wakers {
    by_selector: HashMap<Selector, Vec<Weak<Waker>>>,
    /// How many more may be added before the dead ones are cleared out.
    room: usize,
}

impl Informer {
    pub fn start(client: Client, scope: WatchScope) -> Arc<Self> {
        let shared = Arc::new(Shared {
            cache: Cache::indexed(|object: &RawObject| object.selectors.clone()),
            kind: Mutex::new(Err(Unavailable::NotInstalled(scope.clone()))),
            wakers: Arc::default(),
        });
        let wakers = shared.wakers.clone();
        shared.cache.subscribe(move |old, new| {
            if old.map(|old| &old.json) != new.map(|new| &new.json) {
                let (wakers, selectors) = (wakers.lock(), old.into_iter().chain(new).flat_map(|it| &it.selectors));
                wake(selectors.filter_map(|selector| wakers.by_selector.get(selector)));
            }
        });
        Arc::new(Self {
            _task: AbortOnDropHandle::new(tokio::spawn(exit_on_panic(
                "a dynamic informer",
                shared.clone().run(client, scope),
            ))),
            shared,
        })
    }

    /// Waits for the first list, or for the first refusal.
    pub async fn synced(&self) {
        self.shared.cache.synced().await;
    }

    pub fn kind(&self) -> Result<DiscoveredKind, Unavailable> {
        self.shared.kind.lock().clone()
    }

    /// Calls `waker` at each later change to the answer, for as long as `waker` lives.
    pub fn list(&self, selector: Selector, waker: &Arc<Waker>) -> Result<Vec<Arc<RawObject>>, Unavailable> {
        // Before the read, so that no change falls between the two.
        self.shared.wakers.lock().add(selector.clone(), waker);
        self.kind().map(|_| self.shared.cache.by_index(&selector))
    }
}

impl Shared {
    async fn run(self: Arc<Self>, client: Client, scope: WatchScope) {
        loop {
            let error = self.watch(&client, &scope).await.err();
            let code = error.iter().flat_map(anyhow::Error::chain).find_map(|cause| match cause.downcast_ref() {
                Some(kube::Error::Api(status)) => Some(status.code),
                Some(kube::Error::Discovery(_)) => Some(404),
                _ => None,
            });
            match (code, error) {
                (Some(code @ (403 | 404)), _) => {
                    let cause = if code == 404 { Unavailable::NotInstalled } else { Unavailable::Forbidden };
                    self.set_kind(Err(cause(scope.clone())));
                    self.cache.clear();
                }
                // What was last seen stays in force.
                (_, Some(error)) => tracing::warn!("cannot watch {}: {error}", scope.kind),
                (_, None) => {}
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn watch(&self, client: &Client, scope: &WatchScope) -> anyhow::Result<()> {
        let name = scope.api_version.parse::<GroupVersion>()?.with_kind(&scope.kind);
        let (api, capabilities) = discovery::pinned_kind(client, &name).await?;
        let kind = DiscoveredKind { api, is_namespaced: capabilities.scope == discovery::Scope::Namespaced };
        let api = match scope.namespace.as_ref().filter(|_| kind.is_namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &kind.api),
            None => Api::<DynamicObject>::all_with(client.clone(), &kind.api),
        };
        let mut events = pin!(watcher(api, watcher::Config::default().labels(scope.labels).fields(scope.fields)));
        loop {
            let event = match events.try_next().await {
                Ok(Some(Event::Init)) => Event::Init,
                Ok(Some(Event::InitApply(object) | Event::Apply(object))) => {
                    Event::Apply(RawObject::new(object, scope))
                }
                Ok(Some(Event::Delete(object))) => Event::Delete(RawObject::new(object, scope)),
                Ok(Some(Event::InitDone)) => {
                    self.set_kind(Ok(kind.clone()));
                    Event::InitDone
                }
                // The watcher lists again by itself.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => continue,
                ended => return Ok(ended.map(drop)?),
            };
            self.cache.update(event);
        }
    }

    fn set_kind(&self, kind: Result<DiscoveredKind, Unavailable>) {
        let before = std::mem::replace(&mut *self.kind.lock(), kind.clone());
        if before.err() != kind.err() {
            wake(self.wakers.lock().by_selector.values());
        }
    }
}

impl Wakers {
    fn add(&mut self, selector: Selector, waker: &Arc<Waker>) {
        if self.room == 0 {
            self.by_selector.retain(|_, wakers| {
                wakers.retain(|waker| waker.strong_count() > 0);
                !wakers.is_empty()
            });
            self.room = self.by_selector.values().map(Vec::len).sum::<usize>() + 64;
        }
        self.room -= 1;
        self.by_selector.entry(selector).or_default().push(Arc::downgrade(waker));
    }
}

fn wake<'a>(wakers: impl Iterator<Item = &'a Vec<Weak<Waker>>>) {
    wakers.flatten().filter_map(Weak::upgrade).for_each(|wake| wake());
}
