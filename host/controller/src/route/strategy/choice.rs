//! Decides which rollouts go on, which end, and which begin.

use std::collections::BTreeMap;

use ebb_api::{
    keys,
    rollout::strategy,
    serving::{Route, TrafficTarget},
    status::HasConditions,
};
use ebb_kube::{Cluster, Key};
use ebb_rollout::{Rollout, Stage};
use kube::ResourceExt;

use crate::{revision::trial, rollouts::Rollouts};

/// The Configurations that a Route with a strategy follows, each with its newest Revision.
pub fn followed(cluster: &Cluster, route: &Route) -> BTreeMap<String, String> {
    let targets = route.spec.traffic.iter().filter(|_| strategy(route.annotations()).is_some());
    targets
        .filter_map(|target| Some((target.configuration()?.into(), newest(cluster, route, target.configuration()?)?)))
        .collect()
}

/// Whether the spec gives traffic to whichever Revision of this Configuration is the latest.
pub fn has_share(route: &Route, configuration: &str) -> bool {
    route.spec.traffic.iter().any(|target| target.configuration() == Some(configuration) && target.percent > Some(0))
}

fn newest(cluster: &Cluster, route: &Route, configuration: &str) -> Option<String> {
    cluster.configurations.get(&Key::of(route).sibling(configuration))?.status()?.latest.created.clone()
}

pub fn current(cluster: &Cluster, route: &Route, served: &[TrafficTarget], stored: Rollouts, now_ms: u64) -> Rollouts {
    let (key, mut rollouts) = (Key::of(route), Rollouts::default());
    let gets_traffic = |targets: &[TrafficTarget], name: &str| {
        targets.iter().any(|target| target.revision() == Some(name) && target.percent > Some(0))
    };
    for (configuration, rollout) in &stored.0 {
        let is_current = newest(cluster, route, configuration).is_none_or(|newest| newest == rollout.new);
        // A withdrawal outlasts a time of fixed traffic, unless the owner has named that very Revision.
        let applies = match rollout.stage {
            Stage::RolledBack => !gets_traffic(&route.spec.traffic, &rollout.new),
            _ => has_share(route, configuration),
        };
        if is_current && applies && cluster.revisions.get_live(&key.sibling(&rollout.old)).is_some() {
            rollouts.0.insert(configuration.clone(), rollout.clone());
        }
    }
    for (configuration, new) in followed(cluster, route) {
        if rollouts.0.contains_key(&configuration) || !has_share(route, &configuration) || gets_traffic(served, &new) {
            continue;
        }
        let can_stay = |name: &&str| {
            let revision = cluster.revisions.get_live(&key.sibling(*name)).filter(|it| !trial::has_failed(it));
            revision.is_some_and(|revision| revision.labels().get(keys::CONFIGURATION) == Some(&configuration))
        };
        // A revision whose rollout was cut short has not proven itself.
        let unproven = stored.0.get(&configuration).filter(|it| it.stage == Stage::Moving).map(|it| &*it.new);
        let candidates = served.iter().filter(|it| it.percent > Some(0) && it.revision().filter(can_stay).is_some());
        let old = candidates.max_by_key(|it| (it.latest_revision, it.revision() != unproven, it.percent));
        if let Some((old, name)) = old.and_then(TrafficTarget::revision).zip(strategy(route.annotations())) {
            rollouts.0.insert(configuration, Rollout::begin(name, old, &new, now_ms));
        }
    }
    rollouts
}
