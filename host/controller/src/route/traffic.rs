//! Resolves a Route's targets to ready Revisions.

use ebb_api::{
    keys,
    serving::{Route, TrafficTarget},
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::{Cluster, Key};

use crate::{revision::trial, rollouts::Rollouts};

pub const REVISION_MISSING: &str = "RevisionMissing";

/// A target in a rollout gets its old Revision. The error is the worst of the reasons why a target cannot take traffic.
pub fn resolve(cluster: &Cluster, route: &Route, rollouts: &Rollouts) -> Result<Vec<TrafficTarget>, Condition> {
    let resolved = route.spec.traffic.iter().map(|target| {
        let name = match target.revision() {
            Some(name) => named_revision(cluster, &Key::of(route).sibling(name)),
            None if let Some(rollout) = rollouts.for_target(target) => Ok(rollout.old.clone()),
            None => latest_ready_revision(cluster, &Key::of(route).sibling(target.configuration().unwrap_or_default())),
        };
        Ok(TrafficTarget {
            tag: target.tag().map(Into::into),
            revision_name: Some(name?),
            latest_revision: Some(target.revision().is_none()),
            percent: Some(target.percent.unwrap_or(0)),
            ..TrafficTarget::default()
        })
    });
    let mut resolved: Vec<Result<_, Condition>> = resolved.collect();
    resolved.sort_by_key(|target| target.as_ref().map_or_else(|condition| condition.status, |_| ConditionStatus::True));
    resolved.into_iter().collect()
}

/// Whether a node has begun to start a pod of one of the Revisions that the spec leads to.
pub fn has_starting_pod(cluster: &Cluster, route: &Route) -> bool {
    let key = Key::of(route);
    let newest = |name| Some(cluster.configurations.get(&key.sibling(name))?.revision_name());
    let revision =
        |to: &TrafficTarget| to.revision().map(String::from).or_else(|| newest(to.configuration()?.to_owned()));
    let mut pods =
        route.spec.traffic.iter().filter_map(revision).flat_map(|it| cluster.pods.by_index(&key.sibling(it)));
    pods.any(|pod| !pod.status.container_statuses.is_empty())
}

/// Moves the targets that follow a Configuration off a Revision that has failed its trial. This waits for no pods, no
/// gradual rollout and no other target, since that Revision answers nothing.
pub fn leave_failed_trials(cluster: &Cluster, route: &Key, served: &mut [TrafficTarget]) {
    for target in served.iter_mut().filter(|target| target.latest_revision == Some(true)) {
        let revision = target.revision().and_then(|name| cluster.revisions.get(&route.sibling(name)));
        let failed = revision.filter(|revision| trial::has_failed(revision));
        let configuration = failed.and_then(|revision| Key::from_label(&*revision, keys::CONFIGURATION));
        if let Some(working) = configuration.and_then(|key| latest_ready_revision(cluster, &key).ok()) {
            target.revision_name = Some(working);
        }
    }
}

fn named_revision(cluster: &Cluster, key: &Key) -> Result<String, Condition> {
    let name = &key.name;
    let Some(revision) = cluster.revisions.get(key) else {
        let message =
            format!("The traffic names Revision {name:?}, which does not exist. `kubectl get revisions` lists them.");
        return Err(Condition::failed(REVISION_MISSING, message));
    };
    let ready = revision.ready().unwrap_or_default();
    match ready.status {
        ConditionStatus::True => Ok(name.clone()),
        ConditionStatus::Unknown => {
            Err(Condition::waiting(REVISION_MISSING, format!("Revision {name:?} is not yet ready.")))
        }
        ConditionStatus::False => {
            Err(Condition::failed(REVISION_MISSING, format!("Revision {name:?} failed: {}", ready.message)))
        }
    }
}

fn latest_ready_revision(cluster: &Cluster, key: &Key) -> Result<String, Condition> {
    let name = &key.name;
    let Some(configuration) = cluster.configurations.get(key) else {
        let message = format!("The traffic names Configuration {name:?}, which does not exist.");
        return Err(Condition::failed("ConfigurationMissing", message));
    };
    configuration.status().and_then(|status| status.latest.ready.clone()).ok_or_else(|| {
        match configuration.ready().filter(Condition::is_false) {
            Some(failed) => Condition::failed(
                REVISION_MISSING,
                format!("Configuration {name:?} has no ready Revision. {}", failed.message),
            ),
            None => Condition::waiting(
                REVISION_MISSING,
                format!("Configuration {name:?} is waiting for a Revision to become ready."),
            ),
        }
    })
}
