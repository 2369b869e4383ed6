//! Writes the limits on pods that the scaling loop reads from a Route's status.

use std::{collections::BTreeMap, time::Duration};

use ebb_api::{
    keys,
    rollout::{PodLimit, PodLimits},
    serving::{Route, RouteStatus},
};
use ebb_autoscaler::is_past_grace;
use ebb_kube::Key;
use ebb_rollout::Stage;
use kube::ResourceExt;

use super::choice::followed;
use crate::{context::Reconciliation, rollouts::Rollouts};

/// How often to check whether a revision that a rollout has left is past its grace period.
const GRACE_RECHECK: Duration = Duration::from_secs(35);

/// Returns when a limit may end.
pub fn write(pass: &Reconciliation, route: &Route, rollouts: &Rollouts, status: &mut RouteStatus) -> Option<Duration> {
    let (cluster, stored) = (&pass.cluster, PodLimits::of(route));
    let mut wanted =
        BTreeMap::from_iter(followed(cluster, route).into_values().map(|name| (name, PodLimit::default())));
    for rollout in rollouts.0.values().filter(|rollout| rollout.stage == Stage::Moving) {
        wanted.extend([&rollout.old, &rollout.new].into_iter().cloned().zip(rollout.limits));
    }

    // A revision keeps its pods for a while after it has lost its traffic. Where room is short, it must not.
    let was_limited = stored.0.values().any(|(limit, _)| limit.is_set());
    let is_left = |name: &&String| {
        let mut targets = route.spec.traffic.iter().chain(&status.routing.traffic);
        let revision = cluster.revisions.get(&Key::of(route).sibling(*name));
        (!wanted.contains_key(*name) || rollouts.has_withdrawn(name))
            && targets.all(|target| target.revision() != Some(name))
            && revision.is_some_and(|revision| {
                let routes = revision.annotations().get(keys::ROUTES);
                routes.is_none_or(|routes| *routes == route.name_any()) && !is_past_grace(&revision, pass.now)
            })
    };
    let left = Vec::from_iter(stored.0.keys().filter(|_| was_limited).filter(is_left).cloned());
    let recheck = (!left.is_empty()).then_some(GRACE_RECHECK);
    wanted.extend(left.into_iter().map(|name| (name, PodLimit { min: 0, max: Some(0) })));

    let dated = wanted.into_iter().map(|(name, limit)| {
        let unchanged = stored.0.get(&name).copied().filter(|(before, _)| *before == limit);
        (name, unchanged.unwrap_or((limit, pass.now)))
    });
    PodLimits(dated.collect()).write(&mut status.common.annotations);
    recheck
}
