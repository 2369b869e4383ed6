//! The builds of a Configuration's other Revisions. Builds that push the same image run one at a time, since otherwise
//! the last to end would decide what the tag names.

use std::sync::Arc;

use ebb_api::{
    build::{BUILD, RequestedBuild},
    keys,
    serving::{Revision, RoutingState},
    status::HasConditions,
};
use ebb_autoscaler::is_past_grace;
use ebb_kube::{Cluster, Key};
use jiff::Timestamp;
use kube::ResourceExt;

use super::run::BuildRun;

/// As seen from one Revision.
pub(super) struct RelatedBuilds {
    is_wanted: bool,
    is_past_grace: bool,
    /// The Revisions with the same order.
    same_order: Vec<Arc<Revision>>,
    /// The Revisions with another order for the same image.
    same_image: Vec<Arc<Revision>>,
}

impl RelatedBuilds {
    pub fn of(cluster: &Cluster, revision: &Revision, requested: &RequestedBuild, now: Timestamp) -> Self {
        let (mut same_order, mut same_image) = (Vec::new(), Vec::new());
        for other in other_revisions(cluster, revision) {
            match RequestedBuild::of(&other) {
                Some(theirs) if theirs.name == requested.name => same_order.push(other),
                Some(theirs) if theirs.image == requested.image => same_image.push(other),
                _ => {}
            }
        }
        Self { is_wanted: is_wanted(revision), is_past_grace: is_past_grace(revision, now), same_order, same_image }
    }

    /// The Revision that has come furthest with the same order, and its run.
    pub fn furthest_run(&self) -> Option<(&Revision, BuildRun)> {
        let runs = self.same_order.iter().filter_map(|other| Some((&**other, BuildRun::of(other)?)));
        runs.filter(|(_, run)| !run.is_stopping)
            .max_by_key(|(other, run)| (run.has_ended, other.status().map(|status| status.container_statuses.len())))
    }

    /// Whether no Revision needs this build, and either its grace period is over or another build waits for it to end.
    pub fn should_stop(&self) -> bool {
        let any_waits = |others: &[Arc<Revision>]| others.iter().any(|other| is_wanted(other) && !has_ended(other));
        !self.is_wanted && !any_waits(&self.same_order) && (self.is_past_grace || any_waits(&self.same_image))
    }

    /// The name of a Revision whose build has to end before this one starts.
    pub fn blocking_revision(&self) -> Option<String> {
        let running = self.same_image.iter().find(|other| BuildRun::of(other).is_some_and(|run| !run.has_ended));
        let stopping = || self.same_order.iter().find(|other| BuildRun::of(other).is_some_and(|run| run.is_stopping));
        running.or_else(stopping).map(|other| other.name_any())
    }
}

/// Whether a change to a Revision may let another Revision's build start, or make it stop.
pub fn affects_other_builds(old: &Revision, new: &Revision) -> bool {
    fn stored_run(revision: &Revision) -> Option<&String> {
        revision.common()?.annotations.get(BUILD)
    }
    stored_run(old) != stored_run(new) || is_wanted(old) != is_wanted(new)
}

/// The Revisions whose builds may depend on this Revision's, and have not ended.
pub fn unfinished(cluster: &Cluster, revision: &Revision) -> Vec<Arc<Revision>> {
    let has_order = |revision: &Revision| revision.annotations().contains_key(BUILD);
    let mut others = if has_order(revision) { other_revisions(cluster, revision) } else { Vec::new() };
    others.retain(|other| has_order(other) && !has_ended(other));
    others
}

fn other_revisions(cluster: &Cluster, revision: &Revision) -> Vec<Arc<Revision>> {
    let all = Key::from_label(revision, keys::CONFIGURATION).map(|key| cluster.revisions.by_index(&key));
    all.into_iter().flatten().filter(|other| other.metadata.uid != revision.metadata.uid).collect()
}

fn is_wanted(revision: &Revision) -> bool {
    revision.routing_state() != RoutingState::Reserve
}

fn has_ended(revision: &Revision) -> bool {
    BuildRun::of(revision).is_some_and(|run| run.has_ended)
}
