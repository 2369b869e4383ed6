//! Chooses the number in the name of a Configuration's next Revision.
//!
//! That is the Configuration's generation, except after a restore from a backup. The generation then starts at 1 again,
//! and the old Revisions and the Routes that name them may be created before or after the Configuration.

#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use ebb_api::{
    names,
    serving::{Configuration, Revision, Route, TrafficTarget},
    status::{Condition, HasConditions},
};
use ebb_kube::{
    Cluster, Key,
    restore::{AWAITING_RESTORE, is_restored},
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::{owned_revisions::is_from_backup, template::is_made_from};

/// A restore is taken to be over when it has created nothing for this long, and nothing is known to be missing.
const RESTORE_QUIET_PERIOD: Duration = Duration::from_secs(10);

pub enum NextRevision {
    Number(i64),
    /// For the rest of a backup, and for at most this long.
    Wait(Condition, Duration),
}

/// Which of a Configuration's Revisions the Routes refer to.
#[derive(Default)]
pub struct RouteReferences {
    /// Whether any Route follows the Configuration, or names one of its Revisions.
    is_routed: bool,
    /// The highest number of a Revision that a Route names, that does not exist, and that may be in a backup.
    missing: Option<i64>,
}

impl RouteReferences {
    pub fn of(cluster: &Cluster, configuration: &Configuration, revisions: &[Arc<Revision>]) -> Self {
        let (key, is_restoring) = (Key::of(configuration), is_restoring(configuration, revisions));
        let mut routes = match is_restoring {
            true => cluster.routes.all(),
            false => [key.clone(), key.sibling(configuration.revision_name())]
                .iter()
                .flat_map(|target| cluster.routes.by_index(target))
                .chain(cluster.routes.get(&key))
                .collect(),
        };
        routes.retain(|route| route.metadata.namespace == configuration.metadata.namespace);

        let (mut this, exists) = (Self::default(), |name: &str| cluster.revisions.get(&key.sibling(name)).is_some());
        if let Some(service) = cluster.services.get_live(&key).filter(|it| !it.spec.is_manual(&it.metadata)) {
            this.is_routed = true;
            this.add(configuration, &service.spec.traffic, is_restoring || is_restored(&*service), exists);
        }
        for route in routes {
            let may_be_from_backup = is_restoring || is_restored(&*route) || has_served_by_name(&route, configuration);
            this.add(configuration, &route.spec.traffic, may_be_from_backup, exists);
        }
        this
    }

    /// Traffic that is not from a backup may name the Revision that the template is about to make. If it also gives a
    /// share to the latest Revision, it expects two Revisions, so the named one counts as missing.
    fn add(
        &mut self,
        configuration: &Configuration,
        traffic: &[TrafficTarget],
        may_be_from_backup: bool,
        exists: impl Fn(&str) -> bool,
    ) {
        let next = configuration.revision_name();
        let has_share = |target: &&TrafficTarget| target.percent > Some(0);
        let is_follower = |target: &TrafficTarget| {
            target.revision().is_none() && target.configuration().is_none_or(|name| name == configuration.name_any())
        };
        let is_split = traffic.iter().filter(has_share).any(is_follower)
            && traffic.iter().filter(has_share).any(|target| target.revision() == Some(&next));
        self.is_routed |= traffic.iter().any(is_follower);
        for name in traffic.iter().filter_map(TrafficTarget::revision) {
            self.is_routed |= name.starts_with(&format!("{}-", configuration.name_any()));
            let number = number_in(configuration, name);
            let is_later = number > Some(configuration.revision_generation());
            self.missing =
                self.missing.max(number.filter(|_| !exists(name) && (may_be_from_backup || is_split || is_later)));
        }
    }
}

fn has_served_by_name(route: &Route, configuration: &Configuration) -> bool {
    let served = route.status.iter().flat_map(|status| &status.routing.traffic);
    let mut named = served.filter(|target| target.latest_revision != Some(true)).filter_map(TrafficTarget::revision);
    named.any(|name| name == configuration.revision_name())
}

/// The number in a name, if that is one which the Configuration generates.
fn number_in(configuration: &Configuration, name: &str) -> Option<i64> {
    let number = name.rsplit_once('-')?.1.parse::<u32>().ok()?;
    (names::child(&configuration.name_any(), &format!("-{number:05}")) == name).then_some(number.into())
}

fn is_restoring(configuration: &Configuration, revisions: &[Arc<Revision>]) -> bool {
    is_restored(configuration) || revisions.iter().any(|revision| is_from_backup(revision))
}

/// Whether the template is still the one from a backup, so that it may have served before.
pub fn has_restored_template(configuration: &Configuration, revisions: &[Arc<Revision>]) -> bool {
    configuration.metadata.generation <= Some(1) && is_restoring(configuration, revisions)
}

/// While the Routes of a restored Configuration may be yet to come, no Revision is safe to delete. Returns how much
/// longer that may last.
pub fn gc_delay(
    configuration: &Configuration,
    revisions: &[Arc<Revision>],
    references: impl FnOnce() -> RouteReferences,
    deadline: Duration,
    now: Timestamp,
) -> Option<Duration> {
    let left = deadline.saturating_sub(since_last_arrival(configuration, revisions, now));
    (has_restored_template(configuration, revisions) && !left.is_zero() && !references().is_routed).then_some(left)
}

fn since_last_arrival(configuration: &Configuration, revisions: &[Arc<Revision>], now: Timestamp) -> Duration {
    let last = revisions.iter().map(|one| one.creation_timestamp()).chain([configuration.creation_timestamp()]).max();
    last.flatten().and_then(|last| now.duration_since(last.0).try_into().ok()).unwrap_or_default()
}

/// `deadline` is the longest wait for something that is known to be missing.
pub fn next_revision(
    configuration: &Configuration,
    revisions: &[Arc<Revision>],
    references: impl FnOnce() -> RouteReferences,
    deadline: Duration,
    now: Timestamp,
) -> NextRevision {
    let (current, name) = (configuration.revision_generation(), configuration.revision_name());
    let (is_named, is_unedited) =
        (configuration.spec.template.name().is_some(), configuration.metadata.generation <= Some(1));
    let created = configuration.status().and_then(|status| status.latest.created.as_ref());
    let restored = || revisions.iter().filter(|revision| is_from_backup(revision));

    if is_unedited {
        let number = |revision: &Arc<Revision>| match is_named {
            true => revision.configuration_generation().filter(|_| revision.name_any() == name),
            false => number_in(configuration, &revision.name_any()).filter(|_| is_made_from(revision, configuration)),
        };
        let original = restored().filter_map(number).max();
        if let Some(number) = original.filter(|number| *number >= current || created != Some(&name)) {
            return NextRevision::Number(number.max(1));
        }
    }
    let is_own = |found: &Arc<Revision>| is_named || !is_from_backup(found) || is_made_from(found, configuration);
    if created == Some(&name) || revisions.iter().any(|found| found.name_any() == name && is_own(found)) {
        return NextRevision::Number(current);
    }

    let is_first = (is_unedited || created.is_none()) && restored().count() == revisions.len();
    let references =
        if is_first && !is_named { references() } else { RouteReferences { is_routed: true, missing: None } };
    let (waited, is_restoring) =
        (since_last_arrival(configuration, revisions, now), is_restoring(configuration, revisions));
    let limit = if references.is_routed && references.missing.is_none() {
        RESTORE_QUIET_PERIOD.min(deadline)
    } else {
        deadline
    };
    let wait = |message: String| NextRevision::Wait(Condition::waiting(AWAITING_RESTORE, message), limit - waited);
    match references.missing {
        _ if !is_unedited || waited >= limit => {}
        Some(number) => {
            let missing = names::child(&configuration.name_any(), &format!("-{number:05}"));
            return wait(format!(
                "A Route names Revision {missing:?}, which does not exist and may have had another template. Restore \
                 it, or take it out of the traffic of the Service or the Route."
            ));
        }
        None if is_restoring => {
            return wait("This comes from a backup. Waiting for its Revisions and Routes to be restored too.".into());
        }
        None => {}
    }
    let taken = restored().flat_map(|one| [one.configuration_generation(), number_in(configuration, &one.name_any())]);
    let highest = taken.chain([references.missing]).flatten().max().unwrap_or(0);
    NextRevision::Number(current.max(highest.saturating_add(1)))
}
