//! Keeps the ConfigMaps and Secrets that are in use, and nothing of any other.
//!
//! A source is read when it is first needed, and again after it has changed. One watch of metadata for each kind and
//! namespace reports the changes, and runs while a source there is in use.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    sync::{Arc, Weak},
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    core::PartialObjectMeta,
    runtime::{
        WatchStreamExt,
        watcher::{self, Event, watcher},
    },
};
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;

use super::pod::{Data, SourceKind};
use crate::{Key, Kind, WatchBackoff, exit_on_panic};

pub type Waker = dyn Fn() + Send + Sync;

type ByName = Arc<Mutex<HashMap<String, Weak<Source>>>>;

pub struct SourceCache {
    client: Client,
    watches: Mutex<HashMap<(SourceKind, String), Weak<Watch>>>,
}

struct Watch {
    client: Client,
    kind: SourceKind,
    sources: ByName,
    _task: AbortOnDropHandle<()>,
}

/// One ConfigMap or Secret, which need not exist. It is kept for as long as somebody holds this.
pub struct Source {
    key: Key,
    watch: Arc<Watch>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` until the source is read, and after each change.
    known: Option<Known>,
    /// Tells whether a change came during a read.
    changes: u64,
    wakers: Vec<Weak<Waker>>,
}

/// Both are `None` if the source does not exist.
struct Known {
    version: Option<String>,
    data: Option<Arc<Data>>,
}

impl SourceCache {
    pub fn new(client: Client) -> Self {
        Self { client, watches: Mutex::default() }
    }

    /// Calls `waker` at each change of the source, for as long as both live.
    pub fn subscribe(&self, kind: SourceKind, key: Key, waker: &Arc<Waker>) -> Arc<Source> {
        let watch = self.watch(kind, &key.namespace);
        let mut sources = watch.sources.lock();
        let source = sources.get(&key.name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let source = Arc::new(Source { key, watch: watch.clone(), state: Mutex::default() });
            sources.retain(|_, source| source.strong_count() > 0);
            sources.insert(source.key.name.clone(), Arc::downgrade(&source));
            source
        });
        let mut state = source.state.lock();
        state.wakers.retain(|waker| waker.strong_count() > 0);
        state.wakers.push(Arc::downgrade(waker));
        drop(state);
        source
    }

    fn watch(&self, kind: SourceKind, namespace: &str) -> Arc<Watch> {
        let (mut watches, scope) = (self.watches.lock(), (kind, namespace.to_owned()));
        watches.get(&scope).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (client, sources) = (self.client.clone(), ByName::default());
            let run = match kind {
                SourceKind::ConfigMap => follow::<ConfigMap>(client.clone(), namespace.into(), sources.clone()).boxed(),
                SourceKind::Secret => follow::<Secret>(client.clone(), namespace.into(), sources.clone()).boxed(),
            };
            let task = AbortOnDropHandle::new(tokio::spawn(exit_on_panic("a watch of ConfigMaps or Secrets", run)));
            let watch = Arc::new(Watch { client, kind, sources, _task: task });
            watches.retain(|_, watch| watch.strong_count() > 0);
            watches.insert(scope, Arc::downgrade(&watch));
            watch
        })
    }
}

impl Source {
    /// `None` if the source does not exist. Asks the API only if it has changed since the last call.
    pub async fn read(&self) -> kube::Result<Option<Arc<Data>>> {
        let changes = match &*self.state.lock() {
            State { known: Some(known), .. } => return Ok(known.data.clone()),
            state => state.changes,
        };
        let (version, data) = self.watch.kind.get(&self.watch.client, &self.key).await?.unzip();
        let (data, mut state) = (data.map(Arc::new), self.state.lock());
        if state.changes == changes {
            state.known = Some(Known { version, data: data.clone() });
        }
        Ok(data)
    }

    /// `version` is `None` if the source does not exist.
    fn observe(&self, version: Option<String>) {
        let mut state = self.state.lock();
        if state.known.as_ref().is_some_and(|known| known.version == version) {
            return;
        }
        (state.known, state.changes) = (None, state.changes + 1);
        let wakers = Vec::from_iter(state.wakers.iter().filter_map(Weak::upgrade));
        drop(state);
        wakers.iter().for_each(|wake| wake());
    }
}

async fn follow<K: Kind + Resource<Scope = NamespaceResourceScope>>(
    client: Client,
    namespace: String,
    sources: ByName,
) {
    let api = Api::<PartialObjectMeta<K>>::namespaced(client, &namespace);
    let mut events = pin!(watcher(api, watcher::Config::default()).backoff(WatchBackoff::default()));
    let observe = |name: &str, version| {
        let source = sources.lock().get(name).and_then(Weak::upgrade);
        source.map(|source| source.observe(version)).is_some()
    };
    let mut listed = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Init) => listed.clear(),
            Ok(Event::InitApply(object)) => {
                listed.extend(observe(&object.name_any(), object.resource_version()).then(|| object.name_any()));
            }
            Ok(Event::InitDone) => {
                let missing = Vec::from_iter(sources.lock().keys().filter(|name| !listed.contains(*name)).cloned());
                missing.iter().for_each(|name| _ = observe(name, None));
            }
            Ok(Event::Apply(object)) => _ = observe(&object.name_any(), object.resource_version()),
            Ok(Event::Delete(object)) => _ = observe(&object.name_any(), None),
            Err(error) => tracing::warn!("cannot watch the {} of {namespace}: {error}", K::plural(&())),
        }
    }
}
