//! One namespace's shared revisions and runners, and the state of each revision over all of those runners.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_api::{pod::Pod, serving::Revision, status::HasConditions};
use ebb_kube::{Cluster, Key};
use ebb_link::runner::{
    Assignment, FromController, LoadState, MAX_ASSIGNMENT_BYTES, RevisionUsage, ToController, Usage,
};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::link::{Link, Orders};
use crate::{LinkEvent, event::Subscribers};

/// What decides how many runners a namespace needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RunnerLoad {
    pub revisions: usize,
    /// The sum of the revisions' counts.
    pub instances: u64,
    /// The reports of each ready runner that is linked, the oldest first. They start again when another set is ready.
    pub usage: Vec<Vec<Usage>>,
}

/// The caches may be read under the lock. It is not held while subscribers run.
pub struct Namespaces {
    pub cluster: Weak<Cluster>,
    pub subscribers: Arc<Subscribers<LinkEvent>>,
    /// Those with a revision or a link.
    pub all: Mutex<HashMap<String, Namespace>>,
}

impl Namespaces {
    /// Also publishes the events that the change leads to.
    pub fn change<T: Default>(&self, name: &str, change: impl FnOnce(&mut Namespace, &Cluster) -> T) -> T {
        let Some(cluster) = self.cluster.upgrade() else { return T::default() };
        let mut all = self.all.lock();
        let namespace = all.entry(name.into()).or_insert_with(|| Namespace::new(name, &cluster));
        let summary = |namespace: &Namespace| (namespace.revisions.is_empty(), namespace.instances > 1);
        let before = summary(namespace);
        let result = change(namespace, &cluster);
        let mut events = std::mem::take(&mut namespace.events);
        events.extend((summary(namespace) != before).then(|| LinkEvent::Runners(name.into())));
        if namespace.revisions.is_empty() && namespace.links.is_empty() {
            all.remove(name);
        }
        drop(all);
        events.iter().for_each(|event| self.subscribers.read().iter().for_each(|subscriber| subscriber(event)));
        result
    }
}

#[derive(Default)]
pub struct Namespace {
    name: String,
    /// By uid.
    revisions: HashMap<String, SharedRevision>,
    /// By the name of the Revision.
    uids: HashMap<String, String>,
    instances: u64,
    /// The sum of the revisions' sizes.
    bytes: usize,
    is_terminating: bool,
    /// By session.
    links: HashMap<u64, Link>,
    /// The ids of the runner pods that are ready, and of those that are starting.
    ready: HashSet<String>,
    starting: HashSet<String>,
    events: Vec<LinkEvent>,
}

#[derive(Default)]
struct SharedRevision {
    name: String,
    orders: Orders,
    count: u32,
    /// Of its assignment.
    bytes: usize,
    /// Whether its latest assignment is more than a runner takes.
    is_too_large: bool,
    /// These two are as last published.
    state: Option<LoadState>,
    is_served: bool,
}

/// What the controller wants.
impl Namespace {
    fn new(name: &str, cluster: &Cluster) -> Self {
        let mut namespace = Self { name: name.into(), ..Self::default() };
        namespace.read_pods(cluster);
        namespace
    }

    /// Adds a revision with no assignment, in place of an earlier one of its name.
    pub fn expect(&mut self, cluster: &Cluster, revision: &Revision) {
        let (name, uid) = (revision.name_any(), revision.uid().unwrap_or_default());
        if !self.revisions.contains_key(&uid) {
            self.remove(&name);
            let is_served = revision.is_shared() && revision.is_ready();
            let added = SharedRevision { name: name.clone(), is_served, ..SharedRevision::default() };
            self.revisions.insert(uid.clone(), added);
            self.uids.insert(name.clone(), uid.clone());
            self.read_count(cluster, &name);
            self.update_state(&uid);
        }
    }

    pub fn assign(&mut self, cluster: &Cluster, revision: &Revision, assignment: Assignment) {
        self.expect(cluster, revision);
        let bytes = assignment.size();
        let (uid, message) = (revision.uid().unwrap_or_default(), FromController::Assign(assignment.into()));
        let Some(shared) = self.revisions.get_mut(&uid) else { return };
        let is_new = shared.orders.assignment.as_deref() != Some(&message);
        // A runner would end the link, and its other revisions would get no news.
        shared.is_too_large = is_new && !serde_json::to_vec(&message).is_ok_and(|it| it.len() < MAX_ASSIGNMENT_BYTES);
        if is_new && !shared.is_too_large {
            shared.orders.assignment = Some(message.into());
            self.bytes = self.bytes + bytes - std::mem::replace(&mut shared.bytes, bytes);
            self.mark_changed(&uid);
        }
        self.update_state(&uid);
    }

    pub fn remove(&mut self, name: &str) {
        let Some(uid) = self.uids.remove(name) else { return };
        let removed = self.revisions.remove(&uid).unwrap_or_default();
        self.instances -= u64::from(removed.count);
        self.bytes -= removed.bytes;
        self.links.values_mut().for_each(|link| link.mark_removed(&uid));
    }

    pub fn settle(&mut self, cluster: &Cluster, name: &str) {
        let Some(uid) = self.uids.get(name).cloned() else { return };
        let Some(SharedRevision { orders, .. }) = self.revisions.get_mut(&uid) else { return };
        let is_assigned = matches!(orders.assignment.as_deref(), Some(FromController::Assign(_)));
        let revision = cluster.revisions.get(&Key::new(&self.name, name));
        if !revision
            .is_some_and(|revision| revision.uid().as_ref() == Some(&uid) && (is_assigned || revision.is_shared()))
        {
            self.remove(name);
        } else if orders.assignment.is_none() {
            orders.assignment = Some(FromController::Keep { revision_uid: uid.clone() }.into());
            self.mark_changed(&uid);
        }
    }

    pub fn read_count(&mut self, cluster: &Cluster, name: &str) {
        let Some(uid) = self.uids.get(name).cloned() else { return };
        let Some(shared) = self.revisions.get_mut(&uid) else { return };
        let autoscaler = cluster.autoscalers.get(&Key::new(&self.name, name));
        let count = autoscaler.and_then(|it| it.status()?.desired_scale).map_or(0, i32::unsigned_abs);
        self.instances = self.instances + u64::from(count) - u64::from(shared.count);
        (shared.count, shared.orders.is_active) = (count, count > 0);
        self.mark_changed(&uid);
    }

    pub fn set_terminating(&mut self, is_terminating: bool) {
        if std::mem::replace(&mut self.is_terminating, is_terminating) != is_terminating {
            Vec::from_iter(self.revisions.keys().cloned()).iter().for_each(|uid| self.mark_changed(uid));
        }
    }

    fn mark_changed(&mut self, uid: &str) {
        self.links.values_mut().for_each(|link| link.mark_changed(uid));
    }

    pub fn recheck(&mut self) {
        self.events.extend(self.uids.keys().map(|name| LinkEvent::Loading(Key::new(&self.name, name))));
    }
}

/// The runners, and what they report.
impl Namespace {
    pub fn read_pods(&mut self, cluster: &Cluster) {
        let pods = cluster.runner_pods.by_index(&Key::new(&self.name, ""));
        let ids = |has: fn(&Pod) -> bool| pods.iter().filter(|pod| has(pod)).map(|pod| pod.id().into()).collect();
        let (ready, starting) = (ids(Pod::is_ready), ids(|pod| !pod.is_ready() && !pod.is_terminating()));
        if self.ready != ready {
            // The load is spread differently from now on.
            self.links.values_mut().for_each(|link| link.usage.clear());
        }
        if self.ready != ready || self.starting != starting {
            (self.ready, self.starting) = (ready, starting);
            self.update_states();
        }
    }

    /// Returns the link's first message.
    pub fn add_link(&mut self, session: u64, pod_id: &str, wake_sender: Arc<Notify>) -> FromController {
        let revision_uids = Vec::from_iter(self.revisions.keys().cloned());
        let served_uids = Vec::from_iter(revision_uids.iter().filter(|uid| self.is_served(uid)).cloned());
        self.links.insert(session, Link::new(pod_id, &revision_uids, &served_uids, wake_sender));
        FromController::Retain { revision_uids, served_uids }
    }

    pub fn remove_link(&mut self, session: u64) {
        if self.links.remove(&session).is_some() {
            self.update_states();
        }
    }

    pub fn take_messages(&mut self, session: u64) -> Vec<Arc<FromController>> {
        let wanted = |uid: &str| self.revisions.get(uid).filter(|_| !self.is_terminating).map(|shared| &shared.orders);
        self.links.get_mut(&session).map(|link| link.take_messages(wanted)).unwrap_or_default()
    }

    pub fn receive(&mut self, session: u64, message: ToController) {
        let Some(link) = self.links.get_mut(&session) else { return };
        match message {
            ToController::Revision { revision_uid, state } => {
                link.set_state(&revision_uid, state);
                self.update_state(&revision_uid);
            }
            ToController::Usage(usage) => {
                link.add_usage(usage);
                if !std::mem::replace(&mut link.has_reported, true) {
                    self.update_states();
                }
            }
            ToController::Measured { revision_uid, usage } => link.set_measured(&revision_uid, usage),
            ToController::Unknown => {}
        }
    }

    pub fn measure(&mut self, uid: &str) -> Option<(Duration, RevisionUsage)> {
        let serving = self.links.values_mut().filter(|link| link.state(uid) == Some(&LoadState::Ready));
        // Every runner is asked, also after one that has no answer.
        let answers = Vec::from_iter(serving.map(|link| link.measure(uid)));
        let is_heard = |pod: &String| self.links.values().any(|link| link.pod_id == *pod && link.has_reported);
        let answers: Vec<_> = answers.into_iter().collect::<Option<_>>().filter(|_| self.ready.iter().all(is_heard))?;
        answers.into_iter().reduce(|(oldest, sum), (age, next)| {
            let memory_bytes = sum.memory_bytes.saturating_add(next.memory_bytes);
            (oldest.max(age), RevisionUsage { cpu_cores: sum.cpu_cores + next.cpu_cores, memory_bytes })
        })
    }

    pub fn state(&self, uid: &str) -> Option<LoadState> {
        if self.revisions.get(uid).is_some_and(|shared| shared.is_too_large) {
            let message = format!(
                "its environment and volumes are more than the {} MiB that a shared runner takes; set the annotation \
                 ebb.dev/isolation: pod",
                MAX_ASSIGNMENT_BYTES >> 20
            );
            return Some(LoadState::Invalid { message });
        }
        let heard = || self.links.values().filter(|link| link.has_reported || link.state(uid).is_some());
        let worst_of = |pods: &HashSet<String>| {
            let links = heard().filter(|link| pods.contains(&link.pod_id));
            links.map(|link| link.state(uid).unwrap_or(&LoadState::Loading)).max_by_key(|state| severity(state))
        };
        worst_of(&self.ready).or_else(|| worst_of(&self.starting)).cloned()
    }

    pub fn bytes_besides(&self, uid: &str) -> usize {
        self.bytes - self.revisions.get(uid).map_or(0, |shared| shared.bytes)
    }

    pub fn is_served(&self, uid: &str) -> bool {
        self.revisions.get(uid).is_some_and(|shared| shared.is_served)
    }

    pub fn load(&self) -> RunnerLoad {
        let ready = self.links.values().filter(|link| self.ready.contains(&link.pod_id));
        let usage = ready.map(|link| link.usage.iter().copied().collect()).collect();
        RunnerLoad { revisions: self.revisions.len(), instances: self.instances, usage }
    }

    fn update_states(&mut self) {
        Vec::from_iter(self.revisions.keys().cloned()).iter().for_each(|uid| self.update_state(uid));
    }

    fn update_state(&mut self, uid: &str) {
        let state = self.state(uid);
        let Some(shared) = self.revisions.get_mut(uid) else { return };
        // The proxies have links of their own, so a ready runner that the controller does not hear still serves.
        let is_heard = |pod: &String| self.links.values().any(|link| link.pod_id == *pod && link.has_reported);
        let is_served = self.links.values().any(|link| link.state(uid) == Some(&LoadState::Ready))
            || (shared.is_served && !self.ready.iter().all(is_heard));
        let key = || Key::new(&self.name, &shared.name);
        // A failure matters more once no other runner serves the revision.
        let is_failing = matches!(state, Some(LoadState::Retrying { .. }));
        let has_news = shared.state != state || (is_failing && shared.is_served != is_served);
        self.events.extend(has_news.then(|| LinkEvent::Loading(key())));
        self.events.extend((shared.is_served != is_served).then(|| LinkEvent::Activity(key())));
        (shared.state, shared.is_served) = (state, is_served);
        if !is_served {
            self.links.values_mut().for_each(|link| link.mark_unserved(uid));
        }
    }
}

/// The message breaks a tie, so that the order of the links does not matter.
fn severity(state: &LoadState) -> (u8, &str) {
    match state {
        LoadState::Ready => (0, ""),
        LoadState::Loading => (1, ""),
        LoadState::Retrying { message } => (2, message),
        LoadState::Invalid { message } => (3, message),
    }
}
