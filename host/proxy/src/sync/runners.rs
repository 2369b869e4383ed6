//! Places the instances of Wasm revisions on the shared runners of their namespace.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    net::SocketAddr,
};

use ebb_api::{names, serving::Revision};
use ebb_kube::Key;
use ebb_link::runner::{FromProxy, ToProxy};
use tokio::sync::mpsc::UnboundedSender;

use crate::backend::RunnerInstance;

/// Bounds what a policy's count costs the proxy.
const MAX_INSTANCES: u32 = 1000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct RunnerId {
    pub namespace: String,
    /// The pod's uid.
    pub pod: String,
    pub address: SocketAddr,
}

/// By namespace.
#[derive(Default)]
pub struct Runners(HashMap<String, Namespace>);

#[derive(Default)]
struct Namespace {
    /// The names of the shared revisions, by uid.
    revisions: HashMap<String, String>,
    /// Only a linked runner gets requests.
    linked: HashMap<RunnerId, Runner>,
}

struct Runner {
    outbox: UnboundedSender<FromProxy>,
    /// The uids of the revisions that it can serve.
    serves: HashSet<String>,
    state: RunnerState,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum RunnerState {
    Running,
    /// It keeps only the revisions that no running runner serves.
    Stopping,
    /// It has been told that it may end.
    Released,
}

impl Runners {
    /// Notes that a revision is shared, or no longer.
    pub fn set_shared(&mut self, key: &Key, uid: &str, is_shared: bool) {
        if is_shared {
            self.0.entry(key.namespace.clone()).or_default().revisions.insert(uid.into(), key.name.clone());
        } else if let Some(namespace) = self.0.get_mut(&key.namespace) {
            namespace.revisions.remove(uid);
            self.remove_if_empty(&key.namespace);
        }
    }

    pub fn link(&mut self, id: RunnerId, outbox: UnboundedSender<FromProxy>) {
        let runner = Runner { outbox, serves: HashSet::new(), state: RunnerState::Running };
        self.0.entry(id.namespace.clone()).or_default().linked.insert(id, runner);
    }

    /// Returns the revisions whose instances may have changed.
    pub fn unlink(&mut self, id: &RunnerId) -> Vec<Key> {
        self.0.get_mut(&id.namespace).and_then(|namespace| namespace.linked.remove(id));
        self.remove_if_empty(&id.namespace);
        self.revisions(&id.namespace)
    }

    /// Returns the revisions whose instances may have changed.
    pub fn apply(&mut self, id: &RunnerId, message: ToProxy) -> Vec<Key> {
        let Some(Namespace { revisions, linked }) = self.0.get_mut(&id.namespace) else { return Vec::new() };
        let Some(runner) = linked.get_mut(id) else { return Vec::new() };
        let key = |uid: &String| Vec::from_iter(revisions.get(uid).map(|name| Key::new(&id.namespace, name)));
        match message {
            ToProxy::All { revision_uids } => runner.serves = revision_uids.into_iter().collect(),
            ToProxy::Added { revision_uid } => {
                runner.serves.insert(revision_uid.clone());
                return key(&revision_uid);
            }
            ToProxy::Removed { revision_uid } => {
                runner.serves.remove(&revision_uid);
                return key(&revision_uid);
            }
            ToProxy::Stopping if runner.state == RunnerState::Running => runner.state = RunnerState::Stopping,
            ToProxy::Stopping | ToProxy::Heartbeat => return Vec::new(),
        }
        self.revisions(&id.namespace)
    }

    /// A revision at zero has one instance too, so that a request wakes it without waiting for the controller.
    ///
    /// Every proxy ranks the runners in the same way, since the slots of an instance are shared between the proxies.
    pub fn instances(&self, revision: &Revision) -> Vec<RunnerInstance> {
        let (uid, namespace) = (revision.metadata.uid.as_deref().unwrap_or_default(), Key::of(revision).namespace);
        let linked = self.0.get(&namespace).into_iter().flat_map(|namespace| &namespace.linked);
        let able = linked.filter(|(_, runner)| runner.state != RunnerState::Released && runner.serves.contains(uid));
        let best = able.clone().map(|(_, runner)| runner.state).min();
        let mut ranked = Vec::from_iter(able.filter(|(_, runner)| Some(runner.state) == best).map(|(id, _)| id));
        ranked.sort_by_cached_key(|id| Reverse(names::hash(format!("{} {uid}", id.pod))));
        let placed = (0..desired_count(revision).clamp(1, MAX_INSTANCES)).zip(ranked.into_iter().cycle());
        placed.map(|(index, id)| RunnerInstance { pod: id.pod.clone(), address: id.address, index }).collect()
    }

    /// Asks the runners that do not have a revision yet to compile it first.
    pub fn want(&self, namespace: &str, uid: &str) {
        let Some(namespace) = self.0.get(namespace).filter(|it| it.revisions.contains_key(uid)) else { return };
        for runner in namespace.linked.values().filter(|runner| !runner.serves.contains(uid)) {
            let _ = runner.outbox.send(FromProxy::Wanted { revision_uid: uid.into() });
        }
    }

    /// Lets each stopping runner end, unless `is_used` says that it has an instance or a request of this proxy.
    pub fn release_unused(&mut self, is_used: impl Fn(&RunnerId) -> bool) {
        for (id, runner) in self.0.values_mut().flat_map(|namespace| &mut namespace.linked) {
            if runner.state == RunnerState::Stopping && !is_used(id) {
                runner.state = RunnerState::Released;
                let _ = runner.outbox.send(FromProxy::Released);
            }
        }
    }

    fn revisions(&self, namespace: &str) -> Vec<Key> {
        let names = self.0.get(namespace).into_iter().flat_map(|namespace| namespace.revisions.values());
        names.map(|name| Key::new(namespace, name)).collect()
    }

    fn remove_if_empty(&mut self, namespace: &str) {
        if self.0.get(namespace).is_some_and(|it| it.revisions.is_empty() && it.linked.is_empty()) {
            self.0.remove(namespace);
        }
    }
}

pub fn desired_count(revision: &Revision) -> u32 {
    revision.status.as_ref().and_then(|status| status.desired_replicas?.try_into().ok()).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

    use super::*;

    fn revision(count: u32) -> Revision {
        let metadata = json!({"namespace": "team", "name": "app", "uid": "uid"});
        let status = json!({"isolation": "shared", "desiredReplicas": count});
        serde_json::from_value(json!({"metadata": metadata, "spec": {"containers": []}, "status": status})).unwrap()
    }

    fn id(namespace: &str, pod: &str) -> RunnerId {
        RunnerId { namespace: namespace.into(), pod: pod.into(), address: ([127, 0, 0, 1], 1).into() }
    }

    fn link(runners: &mut Runners, id: &RunnerId, uids: &[&str]) -> UnboundedReceiver<FromProxy> {
        let (outbox, messages) = unbounded_channel();
        runners.set_shared(&Key::new("team", "app"), "uid", true);
        runners.link(id.clone(), outbox);
        runners.apply(id, ToProxy::All { revision_uids: uids.iter().map(|uid| (*uid).into()).collect() });
        messages
    }

    fn pods(runners: &Runners, count: u32) -> Vec<String> {
        runners.instances(&revision(count)).into_iter().map(|instance| instance.pod).collect()
    }

    #[test]
    fn instances_are_spread_over_the_runners_of_their_namespace_that_serve_them() {
        let mut runners = Runners::default();
        link(&mut runners, &id("other", "stranger"), &["uid"]);
        let mut compiling = link(&mut runners, &id("team", "compiling"), &[]);
        assert!(pods(&runners, 1).is_empty());
        runners.want("team", "uid");
        assert_eq!(compiling.try_recv(), Ok(FromProxy::Wanted { revision_uid: "uid".into() }));

        link(&mut runners, &id("team", "a"), &["uid"]);
        link(&mut runners, &id("team", "b"), &["uid"]);
        assert_eq!(pods(&runners, 0), pods(&runners, 4)[..1]);
        let mut four = pods(&runners, 4);
        four.sort();
        assert_eq!(four, ["a", "a", "b", "b"]);
        assert_eq!(pods(&runners, 1 << 30).len(), MAX_INSTANCES as usize);

        assert_eq!(runners.unlink(&id("team", "a")), [Key::new("team", "app")]);
        assert_eq!(pods(&runners, 2), ["b", "b"]);
    }

    #[test]
    fn stopping_runner_keeps_a_revision_until_another_serves_it_and_gets_none_once_released() {
        let (mut runners, old, new) = (Runners::default(), id("team", "old"), id("team", "new"));
        let mut messages = link(&mut runners, &old, &["uid"]);
        link(&mut runners, &new, &[]);
        runners.apply(&old, ToProxy::Stopping);
        assert_eq!(pods(&runners, 2), ["old", "old"]);
        runners.release_unused(|_| true);
        assert!(messages.try_recv().is_err());

        assert_eq!(runners.apply(&new, ToProxy::Added { revision_uid: "uid".into() }), [Key::new("team", "app")]);
        assert_eq!(pods(&runners, 2), ["new", "new"]);
        runners.release_unused(|_| false);
        assert_eq!(messages.try_recv(), Ok(FromProxy::Released));

        runners.apply(&new, ToProxy::Removed { revision_uid: "uid".into() });
        assert!(pods(&runners, 2).is_empty());
    }
}
