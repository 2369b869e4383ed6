//! The bounds that rollout strategies put on a revision's pods. They are in the statuses of Routes, so a new leader
//! has them at once.

use ebb_api::{
    autoscaling::SCALE_TARGET_INITIALIZED,
    keys,
    rollout::{PodLimit, PodLimits, strategy},
    serving::{Revision, Route},
    status::HasConditions,
};
use ebb_kube::{Cluster, Key};
use jiff::Timestamp;
use kube::ResourceExt;

/// Also returns when a strategy last changed it.
pub fn pod_limit(cluster: &Cluster, revision: &Revision) -> (PodLimit, Option<Timestamp>) {
    let key = Key::of(revision);
    let targets = Key::from_label(revision, keys::CONFIGURATION).into_iter().chain([key.clone()]);
    let routes = targets.flat_map(|target| cluster.routes.by_index(&target));
    let (mut all, mut changed) = (PodLimit::default(), None);
    for route in routes.filter(|route| strategy(route.annotations()).is_some()) {
        let stored = PodLimits::of(&route).0.remove(&key.name);
        let limit = stored.map_or_else(|| until_first_call(cluster, &route, revision), |(limit, _)| limit);
        all = PodLimit { min: all.min.max(limit.min), max: all.max.into_iter().chain(limit.max).min() };
        changed = changed.max(stored.map(|(_, time)| time));
    }
    (all, changed)
}

/// A new revision starts no pod before the strategy has been asked, since that may have to make room first.
fn until_first_call(cluster: &Cluster, route: &Route, revision: &Revision) -> PodLimit {
    let parent = Key::from_label(revision, keys::CONFIGURATION).and_then(|key| cluster.configurations.get(&key));
    let is_newest = parent.is_some_and(|parent| {
        parent.revision_name() == revision.name_any()
            && route.spec.traffic.iter().any(|target| target.configuration() == parent.metadata.name.as_deref())
    });
    let autoscaler = cluster.autoscalers.get(&Key::of(revision));
    let has_started = autoscaler.as_ref().is_some_and(|it| it.condition(SCALE_TARGET_INITIALIZED).is_true());
    let has_traffic = route.status().is_some_and(|status| !status.routing.traffic.is_empty());
    let present = autoscaler.and_then(|it| it.status()?.desired_scale).map_or(0, i32::unsigned_abs);
    PodLimit { min: 0, max: (is_newest && has_traffic && !has_started).then_some(present) }
}
