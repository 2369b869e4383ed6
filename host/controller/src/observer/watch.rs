//! One watch. Its objects are kept as JSON text, which is compact, and is what a plugin is given.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_api::{build::BUILD, status::Condition};
use ebb_kube::Key;
use futures::TryStreamExt;
use kube::{
    Api, Client, ResourceExt,
    api::{ApiResource, DynamicObject},
    core::GroupVersion,
    discovery,
    runtime::watcher::{self, Event, watcher},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{Scope, Topic, Waker};
use crate::objects;

/// How often a watch that cannot start tries again, as for a kind that is not installed.
const RETRY: Duration = Duration::from_secs(1);

pub struct Found {
    pub key: Key,
    /// Without its resource version and managed fields.
    pub json: String,
    pub has_status: bool,
    topics: Vec<Topic>,
}

impl Found {
    pub fn parse<T: DeserializeOwned>(&self) -> Option<T> {
        serde_json::from_str(&self.json).ok()
    }
}

#[derive(Clone)]
pub struct Resource {
    pub api: ApiResource,
    pub is_namespaced: bool,
}

/// Why a kind cannot be watched.
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    NotInstalled(Scope),
    Forbidden(Scope),
}

impl From<Absence> for Condition {
    fn from(absence: Absence) -> Self {
        match absence {
            Absence::NotInstalled(Scope { api_version, kind, .. }) => Self::failed(
                "KindNotInstalled",
                format!(
                    "The CustomResourceDefinition of {kind} ({api_version}) is not installed. Check the spelling, \
                     or install what serves it."
                ),
            ),
            Absence::Forbidden(Scope { api_version, kind, .. }) => Self::failed(
                "Forbidden",
                format!(
                    "The service account ebb-controller may not list and watch {kind} ({api_version}). Give it a role."
                ),
            ),
        }
    }
}

pub struct Watch {
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<()>,
}

struct Shared {
    state: Mutex<State>,
    settled: CancellationToken,
}

struct State {
    resource: Result<Resource, Absence>,
    objects: BTreeMap<Key, Arc<Found>>,
    index: HashMap<Topic, BTreeSet<Key>>,
    wakers: HashMap<Topic, Vec<Weak<Waker>>>,
    /// How many wakers there may be before the dead ones are cleared out.
    room: usize,
}

impl Watch {
    pub fn start(client: Client, scope: Scope) -> Arc<Self> {
        let resource = Err(Absence::NotInstalled(scope.clone()));
        let state =
            State { resource, objects: BTreeMap::new(), index: HashMap::new(), wakers: HashMap::new(), room: 0 };
        let shared = Arc::new(Shared { state: state.into(), settled: CancellationToken::new() });
        Arc::new(Self { _task: AbortOnDropHandle::new(tokio::spawn(shared.clone().keep(client, scope))), shared })
    }

    pub async fn settled(&self) {
        self.shared.settled.cancelled().await;
    }

    pub fn resource(&self) -> Result<Resource, Absence> {
        self.shared.state.lock().resource.clone()
    }

    pub fn select(&self, topic: Topic, waker: &Arc<Waker>) -> Result<Vec<Arc<Found>>, Absence> {
        let state = &mut *self.shared.state.lock();
        let keys = state.index.get(&topic).into_iter().flatten();
        let found = keys.filter_map(|key| state.objects.get(key).cloned()).collect();
        if state.room == 0 {
            state.wakers.retain(|_, wakers| {
                wakers.retain(|waker| waker.strong_count() > 0);
                !wakers.is_empty()
            });
            state.room = state.wakers.values().map(Vec::len).sum::<usize>() + 64;
        }
        state.room -= 1;
        state.wakers.entry(topic).or_default().push(Arc::downgrade(waker));
        state.resource.as_ref().map(|_| found).map_err(Absence::clone)
    }
}

impl Shared {
    async fn keep(self: Arc<Self>, client: Client, scope: Scope) {
        loop {
            let error = self.follow(&client, &scope).await.err();
            let refusal = error.iter().flat_map(anyhow::Error::chain).find_map(|cause| match cause.downcast_ref() {
                Some(kube::Error::Api(status)) => Some(status.code),
                Some(kube::Error::Discovery(_)) => Some(404),
                _ => None,
            });
            match (refusal, error) {
                (Some(404), _) => self.settle(Err(Absence::NotInstalled(scope.clone())), Vec::new()),
                (Some(403), _) => self.settle(Err(Absence::Forbidden(scope.clone())), Vec::new()),
                // What was last seen stays in force.
                (_, Some(error)) => tracing::warn!("cannot watch {}: {error}", scope.kind),
                (_, None) => {}
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn follow(&self, client: &Client, scope: &Scope) -> anyhow::Result<()> {
        let kind = scope.api_version.parse::<GroupVersion>()?.with_kind(&scope.kind);
        let (api, capabilities) = discovery::pinned_kind(client, &kind).await?;
        let resource = Resource { api, is_namespaced: capabilities.scope == discovery::Scope::Namespaced };
        let api = match scope.namespace.as_ref().filter(|_| resource.is_namespaced) {
            Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource.api),
            None => Api::<DynamicObject>::all_with(client.clone(), &resource.api),
        };
        let mut events = pin!(watcher(api, watcher::Config::default().labels(scope.labels).fields(scope.fields)));
        let mut listed = Vec::new();
        loop {
            match events.try_next().await {
                Ok(Some(Event::Init)) => listed.clear(),
                Ok(Some(Event::InitApply(object))) => listed.push(keep(object, scope)),
                Ok(Some(Event::InitDone)) => self.settle(Ok(resource.clone()), std::mem::take(&mut listed)),
                Ok(Some(Event::Apply(object))) => self.state.lock().set(Key::of(&object), Some(keep(object, scope))),
                Ok(Some(Event::Delete(object))) => self.state.lock().set(Key::of(&object), None),
                // The watcher lists again by itself.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                ended => return Ok(ended.map(drop)?),
            }
        }
    }

    fn settle(&self, resource: Result<Resource, Absence>, objects: Vec<Found>) {
        let mut state = self.state.lock();
        if state.resource.as_ref().err() != resource.as_ref().err() {
            state.wakers.values().flatten().filter_map(Weak::upgrade).for_each(|wake| wake());
        }
        state.resource = resource;
        let mut gone: BTreeSet<_> = state.objects.keys().cloned().collect();
        for object in objects {
            gone.remove(&object.key);
            state.set(object.key.clone(), Some(object));
        }
        gone.into_iter().for_each(|key| state.set(key, None));
        self.settled.cancel();
    }
}

impl State {
    fn set(&mut self, key: Key, new: Option<Found>) {
        if self.objects.get(&key).map(|old| &old.json) == new.as_ref().map(|new| &new.json) {
            return;
        }
        let (old, new) = (self.objects.remove(&key), new.map(Arc::new));
        for topic in old.iter().flat_map(|old| &old.topics) {
            if self.index.get_mut(topic).is_some_and(|keys| keys.remove(&key) && keys.is_empty()) {
                self.index.remove(topic);
            }
        }
        for topic in new.iter().flat_map(|new| &new.topics) {
            self.index.entry(topic.clone()).or_default().insert(key.clone());
        }
        let topics = old.iter().chain(&new).flat_map(|object| &object.topics);
        topics.filter_map(|topic| self.wakers.get(topic)).flatten().filter_map(Weak::upgrade).for_each(|wake| wake());
        self.objects.extend(new.map(|new| (key, new)));
    }
}

fn keep(mut object: DynamicObject, scope: &Scope) -> Found {
    // The items of a list of a core kind do not name it.
    object.types = Some(kube::api::TypeMeta { api_version: scope.api_version.clone(), kind: scope.kind.clone() });
    (object.metadata.managed_fields, object.metadata.resource_version) = (None, None);
    let key = Key::of(&object);
    let service = object.labels().get("kubernetes.io/service-name").map(|name| Topic::Service(key.sibling(name)));
    let build = object.labels().get(BUILD).map(|name| Topic::Build(key.sibling(name)));
    let owners = objects::owners(object.annotations()).map(|owner| Topic::Owner(owner.into()));
    let topics = [Topic::Namespace(key.namespace.clone()), Topic::Object(key.clone())]
        .into_iter()
        .chain(service)
        .chain(build)
        .chain(owners);
    Found {
        topics: topics.collect(),
        has_status: object.data["status"].as_object().is_some_and(|status| !status.is_empty()),
        json: serde_json::to_string(&object).unwrap_or_default(),
        key,
    }
}
