//! Queues a revision whenever something changes that its plan depends on.

use std::sync::Arc;

use ebb_api::{
    keys,
    rollout::{PodLimits, strategy},
    serving::{Revision, Route},
    standby,
    status::HasConditions,
};
use ebb_kube::{Cache, Key, Kind, indexes, queue::Queue};
use ebb_link_server::LinkEvent;
use kube::ResourceExt;

use crate::{context::Context, successors::exceeds_quota};

pub fn subscribe(Context { cluster, links, .. }: &Context, queue: &Arc<Queue<Key>>) {
    on_change(&cluster.pods, queue, |_, pod| Key::from_label(pod, keys::REVISION));
    on_change(&cluster.hpas, queue, |_, hpa| Key::from_label(hpa, keys::REVISION));
    on_change(&cluster.deployments, queue, |old, new| {
        Key::from_label(new, keys::REVISION)
            .filter(|_| old.is_none_or(|old| old.metadata.generation != new.metadata.generation))
    });
    // Not on a change of the status, which the scaling loop writes itself.
    on_change(&cluster.autoscalers, queue, |old, new| {
        old.is_none_or(|old| old.spec != new.spec || old.annotations() != new.annotations() || old.uid() != new.uid())
            .then(|| Key::of(new))
    });
    on_change(&cluster.revisions, queue, |old, new| {
        let state = |revision: &Revision| (revision.has_failed(), revision.is_shared());
        old.is_none_or(|old| state(old) != state(new) || standby_settings(old) != standby_settings(new))
            .then(|| Key::of(new))
    });

    let (for_quotas, caches) = (queue.clone(), cluster.clone());
    cluster.deployments.subscribe(move |old, new| {
        let refused = new.filter(|new| exceeds_quota(new) && !old.is_some_and(exceeds_quota));
        if let Some(configuration) = refused.and_then(|refused| Key::from_label(refused, keys::CONFIGURATION)) {
            let revisions = caches.revisions.by_index(&configuration);
            let standing_by = revisions.iter().filter(|revision| standby_settings(revision).0.is_some());
            standing_by.for_each(|revision| for_quotas.add(Key::of(&**revision)));
        }
    });

    let (for_services, caches) = (queue.clone(), cluster.clone());
    cluster.services.subscribe(move |old, new| {
        if let Some(new) = new.filter(|new| old.is_none_or(|old| old.annotations() != new.annotations())) {
            caches.revisions.by_index(&Key::of(new)).iter().for_each(|revision| for_services.add(Key::of(&**revision)));
        }
    });
    let (for_rollouts, caches) = (queue.clone(), cluster.clone());
    cluster.routes.subscribe(move |old, new| {
        let limits =
            |route: &Route| strategy(route.annotations()).map(|_| (PodLimits::of(route), route.metadata.generation));
        if old.and_then(limits) != new.and_then(limits) {
            // A target is a Revision, or a Configuration whose newest Revision may have waited for the strategy.
            for target in old.into_iter().chain(new).flat_map(indexes::targets) {
                let newest = caches.configurations.get(&target).map(|parent| target.sibling(parent.revision_name()));
                for_rollouts.add(newest.unwrap_or(target));
            }
        }
    });
    let queue = queue.clone();
    links.subscribe(move |event| match event {
        LinkEvent::Demand(key) => queue.add_urgent(key.clone()),
        LinkEvent::Activity(key) => queue.add(key.clone()),
        LinkEvent::Serving(_) | LinkEvent::Refused(_) | LinkEvent::Loading(_) | LinkEvent::Runners(_) => {}
    });
}

fn standby_settings(revision: &Revision) -> (Option<standby::Mode>, Option<&String>) {
    (revision.status().and_then(|status| status.standby_mode), revision.annotations().get(standby::DURATION))
}

/// Queues every revision now, and again after each change of the config maps or of a policy. It never returns.
pub async fn queue_all(Context { cluster, links, plugins, .. }: &Context, queue: &Queue<Key>) {
    let (mut config, mut policies) = (cluster.config.subscribe(), plugins.policies.changes());
    loop {
        for key in cluster.autoscalers.all().iter().map(|autoscaler| Key::of(&**autoscaler)) {
            // Its requests may have come while no replica led.
            let has_waiting_requests = links.observe(&key, 0).queued > 0;
            if has_waiting_requests { queue.add_urgent(key) } else { queue.add_background(key) }
        }
        // The senders are in the context, so neither channel can close.
        tokio::select! {
            _ = config.changed() => {}
            _ = policies.changed() => {}
        }
    }
}

/// `revision` gets the old and the new version of an object. It gets a deleted object as if that were new.
fn on_change<K: Kind>(cache: &Cache<K>, queue: &Arc<Queue<Key>>, revision: fn(Option<&K>, &K) -> Option<Key>) {
    let queue = queue.clone();
    cache.subscribe(move |old, new| {
        if let Some(key) = new.or(old).and_then(|object| revision(new.and(old), object)) {
            queue.add(key);
        }
    });
}
