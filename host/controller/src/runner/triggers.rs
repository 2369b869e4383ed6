//! Which change queues a namespace's runner.

use std::sync::Arc;

use ebb_api::{keys, serving::Revision, wasm::runner::NAME};
use ebb_kube::{Cache, Cluster, Key, Kind, queue::Queue};
use ebb_link_server::LinkEvent;
use kube::ResourceExt;

use crate::{context::Context, work_item::WorkItem};

/// Call this before the watches start.
pub fn subscribe(Context { cluster, links, .. }: &Context, queue: &Arc<Queue<WorkItem>>) {
    on_change(&cluster.runner_deployments, queue);
    on_change(&cluster.runner_pods, queue);
    on_change(&cluster.helper_secrets, queue);
    on_change(&cluster.pull_secret_copies, queue);

    let (for_revisions, runners) = (queue.clone(), links.runners.clone());
    cluster.revisions.subscribe(move |old, new| {
        let has_changed = old.is_some_and(Revision::is_shared) != new.is_some_and(Revision::is_shared);
        let namespace = new.or(old).filter(|_| has_changed).and_then(ResourceExt::namespace);
        if let Some(namespace) = namespace.filter(|namespace| runners.load(namespace).revisions == 0) {
            for_revisions.add(item(&namespace));
        }
    });
    // Every Revision of the namespace may be waiting for the runner.
    let queue = queue.clone();
    links.subscribe(move |event| {
        if let LinkEvent::Runners(namespace) = event {
            queue.add_urgent(item(namespace));
        }
    });
}

/// Queues each namespace that has a runner, or should have one. Call this after queueing the Revisions, which may
/// still want a runner that none of them shares yet.
pub fn add_all(cluster: &Cluster, queue: &Queue<WorkItem>) {
    let (deployments, revisions) = (cluster.runner_deployments.all(), cluster.revisions.all());
    let wanted = revisions.iter().filter(|revision| revision.is_shared()).filter_map(|revision| revision.namespace());
    wanted.for_each(|namespace| queue.add(item(&namespace)));
    let existing = deployments.iter().filter_map(|deployment| deployment.namespace());
    existing.for_each(|namespace| queue.add_background(item(&namespace)));
}

fn on_change<K: Kind>(cache: &Cache<K>, queue: &Arc<Queue<WorkItem>>) {
    let queue = queue.clone();
    cache.subscribe(move |old, new| {
        let object = new.or(old).filter(|object| object.labels().contains_key(keys::RUNNER));
        if let Some(namespace) = object.and_then(ResourceExt::namespace) {
            queue.add(item(&namespace));
        }
    });
}

fn item(namespace: &str) -> WorkItem {
    WorkItem::Runner(Key::new(namespace, NAME))
}
