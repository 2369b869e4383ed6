//! The builds of a Configuration's other Revisions. Those that push one image run in turn, or the last would win.

use std::sync::Arc;

use ebb_api::{
    build::Order,
    keys,
    serving::{Revision, RoutingState},
    status::HasConditions,
};
use ebb_autoscaler::is_past_grace;
use ebb_kube::{Cluster, Key};
use jiff::Timestamp;
use kube::ResourceExt;

use super::Run;

pub struct Siblings {
    is_wanted: bool,
    is_past_grace: bool,
    /// Those with the same order.
    sharing: Vec<Arc<Revision>>,
    /// Those with another order for the same image.
    rivals: Vec<Arc<Revision>>,
}

fn is_wanted(revision: &Revision) -> bool {
    revision.routing_state() != RoutingState::Reserve
}

fn run(revision: &Revision) -> Option<Run> {
    Run::of(revision.status()?)
}

impl Siblings {
    pub fn of(cluster: &Cluster, revision: &Revision, order: &Order) -> Self {
        let family = Key::from_label(revision, keys::CONFIGURATION).map(|key| cluster.revisions.related(&key));
        let is_past_grace = is_past_grace(revision, Timestamp::now());
        let mut this = Self { is_wanted: is_wanted(revision), is_past_grace, sharing: Vec::new(), rivals: Vec::new() };
        for other in family.into_iter().flatten().filter(|other| other.metadata.uid != revision.metadata.uid) {
            match Order::of(&other) {
                Some(theirs) if theirs.name == order.name => this.sharing.push(other),
                Some(theirs) if theirs.image == order.image => this.rivals.push(other),
                _ => {}
            }
        }
        this
    }

    /// The one that has come furthest with the same build.
    pub(super) fn furthest(&self) -> Option<(&Revision, Run)> {
        let started =
            self.sharing.iter().filter_map(|other| Some((&**other, run(other).filter(|run| !run.is_stopping)?)));
        started.max_by_key(|(other, run)| (run.has_ended, other.status().map(|status| status.container_statuses.len())))
    }

    /// Whether nothing waits for this build, and either another one waits for it to end or its grace is over.
    pub fn supersede(&self) -> bool {
        let any_wanted = |others: &[Arc<Revision>]| {
            others.iter().any(|other| is_wanted(other) && run(other).is_none_or(|run| !run.has_ended))
        };
        !self.is_wanted && !any_wanted(&self.sharing) && (self.is_past_grace || any_wanted(&self.rivals))
    }

    /// The name of one whose build has to end before this one starts.
    pub fn in_the_way(&self) -> Option<String> {
        let running = self.rivals.iter().find(|other| run(other).is_some_and(|run| !run.has_ended));
        running
            .or(self.sharing.iter().find(|other| run(other).is_some_and(|run| run.is_stopping)))
            .map(|other| other.name_any())
    }
}
