//! What the leader wants of each namespace's shared runners, and what they have reported.

mod authorities;
mod connections;
mod link;
mod namespace;
mod session;
#[cfg(test)]
mod tests;

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_api::{autoscaling::PodAutoscaler, pod::Pod, serving::Revision, status::HasConditions};
use ebb_kube::{Cluster, Key};
use ebb_link::{
    MutualTls,
    runner::{Assignment, LoadState, RevisionUsage},
};
use kube::ResourceExt;
use parking_lot::Mutex;

use self::namespace::{Namespace, Namespaces};
pub use self::{link::USAGE_REPORTS, namespace::RunnerLoad, session::RunnerSession};
use crate::{LinkEvent, event::Subscribers};

/// Empty in a replica that has never led.
pub struct Runners {
    cluster: Weak<Cluster>,
    namespaces: Arc<Namespaces>,
}

impl Runners {
    pub(crate) fn follow(cluster: &Arc<Cluster>, subscribers: Arc<Subscribers<LinkEvent>>) -> Arc<Self> {
        let namespaces = Namespaces { cluster: Arc::downgrade(cluster), subscribers, all: Mutex::new(HashMap::new()) };
        let runners = Arc::new(Self { cluster: Arc::downgrade(cluster), namespaces: Arc::new(namespaces) });
        let this = runners.clone();
        cluster.runner_pods.subscribe(move |old, new| {
            if let Some(namespace) = new.or(old).and_then(ResourceExt::namespace) {
                this.namespaces.change(&namespace, Namespace::read_pods);
            }
        });
        let this = runners.clone();
        cluster.autoscalers.subscribe(move |old, new| {
            let scale = |autoscaler: Option<&PodAutoscaler>| autoscaler?.status()?.desired_scale;
            if let Some(key) = new.or(old).filter(|_| scale(old) != scale(new)).map(Key::of) {
                this.namespaces.change(&key.namespace, |namespace, cluster| namespace.read_count(cluster, &key.name));
            }
        });
        runners
    }

    /// Begins a term as leader, before any Revision is reconciled. The runners keep each shared Revision until then.
    pub fn reset(&self) {
        self.namespaces.all.lock().clear();
        let revisions = self.cluster.upgrade().map(|cluster| cluster.revisions.all()).unwrap_or_default();
        for revision in revisions.iter().filter(|revision| revision.is_shared()) {
            let namespace = revision.namespace().unwrap_or_default();
            self.namespaces.change(&namespace, |namespace, cluster| namespace.expect(cluster, revision));
        }
    }

    /// Keeps a link to each runner pod, until dropped. Only the leader may call this, after [`Self::reset`].
    pub async fn connect(&self, tls: &MutualTls) {
        if let Some(cluster) = self.cluster.upgrade() {
            connections::run(&cluster, &self.namespaces, tls).await;
        }
    }

    /// The same assignment again sends nothing.
    pub fn assign(&self, revision: &Revision, assignment: Assignment) {
        let namespace = revision.namespace().unwrap_or_default();
        self.namespaces.change(&namespace, |namespace, cluster| namespace.assign(cluster, revision, assignment));
    }

    pub fn remove(&self, revision: &Key) {
        self.namespaces.change(&revision.namespace, |namespace, _| namespace.remove(&revision.name));
    }

    /// Call this after each reconcile of a Revision, also one that failed. It removes a Revision that is gone. If a
    /// shared one has no assignment, the runners keep what they have of it, and stop waiting for it.
    pub fn reconciled(&self, revision: &Key) {
        self.namespaces.change(&revision.namespace, |namespace, cluster| namespace.settle(cluster, &revision.name));
    }

    /// While a namespace is being deleted, its runners are told to remove every revision, whatever is assigned.
    pub fn set_terminating(&self, namespace: &str, is_terminating: bool) {
        self.namespaces.change(namespace, |namespace, _| namespace.set_terminating(is_terminating));
    }

    /// The worst that a ready runner reports or, while there is none, a starting one. `None` if neither kind is linked.
    pub fn state(&self, revision: &Revision) -> Option<LoadState> {
        self.read(&revision.namespace()?, |namespace| namespace.state(&revision.uid().unwrap_or_default()))
    }

    /// The size of the other assignments in the revision's namespace.
    pub fn bytes_besides(&self, revision: &Revision) -> usize {
        let uid = revision.uid().unwrap_or_default();
        self.read(&revision.namespace().unwrap_or_default(), |namespace| namespace.bytes_besides(&uid))
    }

    /// Whether some runner can serve the revision. A change is a [`LinkEvent::Activity`].
    pub fn is_served(&self, revision: &Revision) -> bool {
        let uid = revision.uid().unwrap_or_default();
        self.read(&revision.namespace().unwrap_or_default(), |namespace| namespace.is_served(&uid))
    }

    /// Publishes [`LinkEvent::Loading`] for each of a namespace's revisions, when something else about its runners changes.
    pub fn recheck(&self, namespace: &str) {
        self.namespaces.change(namespace, |namespace, _| namespace.recheck());
    }

    pub fn load(&self, namespace: &str) -> RunnerLoad {
        self.read(namespace, Namespace::load)
    }

    /// Asks the runners to measure the revision. Returns the sum of their answers to the call before, with the age of the
    /// oldest, or `None` unless all have answered.
    pub fn measure(&self, revision: &Revision) -> Option<(Duration, RevisionUsage)> {
        let uid = revision.uid().unwrap_or_default();
        self.namespaces.all.lock().get_mut(&revision.namespace()?)?.measure(&uid)
    }

    /// A link to this pod with no transport.
    pub fn open_session(&self, pod: &Pod) -> RunnerSession {
        RunnerSession::new(self.namespaces.clone(), pod.namespace().unwrap_or_default(), pod.id())
    }

    fn read<T: Default>(&self, namespace: &str, read: impl FnOnce(&Namespace) -> T) -> T {
        self.namespaces.all.lock().get(namespace).map(read).unwrap_or_default()
    }
}
