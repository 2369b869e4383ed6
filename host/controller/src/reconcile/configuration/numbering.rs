//! Which number the Revision of a Configuration's template has.
//!
//! That is the Configuration's generation, except after a restore from a backup. The generation then starts at 1 again,
//! and the old Revisions and the Routes that name them may be created before or after the Configuration.

use std::{sync::Arc, time::Duration};

use ebb_api::{
    Entries,
    build::{Order, REBUILD},
    names,
    serving::{Configuration, Revision, RevisionTemplate, Route, TrafficTarget},
    status::{Condition, HasConditions},
};
use ebb_kube::{
    Cluster, Key,
    restore::{AWAITING_RESTORE, is_restored},
};
use jiff::Timestamp;
use kube::ResourceExt;

use super::family::is_inherited;

/// A restore is taken to be over when it has created nothing for this long, and nothing is known to be missing.
const QUIET: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Choice {
    Number(i64),
    Wait(Condition),
}

/// What the Routes say of a Configuration's Revisions.
#[derive(Default)]
pub struct Expected {
    is_routed: bool,
    /// The highest number that is named as an old Revision's, and that no Revision has.
    missing: Option<i64>,
}

impl Expected {
    pub fn of(cluster: &Cluster, configuration: &Configuration, family: &[Arc<Revision>]) -> Self {
        let (key, is_restoring) = (Key::of(configuration), is_restoring(configuration, family));
        let mut routes = match is_restoring {
            true => cluster.routes.all(),
            false => [key.clone(), key.sibling(configuration.revision_name())]
                .iter()
                .flat_map(|target| cluster.routes.related(target))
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
            let is_old = is_restoring || is_restored(&*route) || has_served_by_name(&route, configuration);
            this.add(configuration, &route.spec.traffic, is_old, exists);
        }
        this
    }

    /// New traffic may name the Revision that the template is about to make, unless it also expects another.
    fn add(
        &mut self,
        configuration: &Configuration,
        traffic: &[TrafficTarget],
        is_old: bool,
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
            self.missing = self.missing.max(number.filter(|_| !exists(name) && (is_old || is_split || is_later)));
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

fn is_restoring(configuration: &Configuration, family: &[Arc<Revision>]) -> bool {
    is_restored(configuration) || family.iter().any(|revision| is_inherited(revision))
}

/// Whether the template is still the one from a backup, so that it may have served before.
pub fn has_old_template(configuration: &Configuration, family: &[Arc<Revision>]) -> bool {
    configuration.metadata.generation <= Some(1) && is_restoring(configuration, family)
}

/// Whether the Routes of a restored Configuration may be yet to come, so that nobody knows which Revisions they need.
pub fn awaits_routes(
    cluster: &Cluster,
    configuration: &Configuration,
    family: &[Arc<Revision>],
    deadline: Duration,
) -> bool {
    has_old_template(configuration, family)
        && since_last_arrival(configuration, family, Timestamp::now()) < deadline
        && !Expected::of(cluster, configuration, family).is_routed
}

fn since_last_arrival(configuration: &Configuration, family: &[Arc<Revision>], now: Timestamp) -> Duration {
    let last = family.iter().map(|one| one.creation_timestamp()).chain([configuration.creation_timestamp()]).max();
    last.flatten().and_then(|last| now.duration_since(last.0).try_into().ok()).unwrap_or_default()
}

/// Whether a Revision runs what the template and the build say. It may have more labels and annotations.
pub fn is_made_from(revision: &Revision, configuration: &Configuration) -> bool {
    let template = &configuration.spec.template;
    let asked = template.metadata.clone().unwrap_or_default();
    let has = |found: &Entries, asked: Option<Entries>| {
        asked.iter().flatten().all(|(key, value)| found.get(key) == Some(value))
    };
    has(revision.labels(), asked.labels)
        && has(revision.annotations(), asked.annotations)
        && runs_the_same(revision, configuration)
}

pub fn runs_the_same(revision: &Revision, configuration: &Configuration) -> bool {
    let bare = |spec| RevisionTemplate { metadata: None, spec };
    // A build's name depends on the Configuration's uid, so its inputs are compared.
    let built = Order::of(revision).map(|it| (it.build, it.image, revision.annotations().get(REBUILD).cloned()));
    let wanted = configuration.build_inputs().map(|it| (it.build.clone(), it.image.to_owned(), it.rebuild));
    bare(revision.spec.clone()).means_the_same_as(&bare(configuration.spec.template.spec.clone())) && built == wanted
}

/// `deadline` is the longest wait for something that is known to be missing.
pub fn choose(
    configuration: &Configuration,
    family: &[Arc<Revision>],
    expected: impl FnOnce() -> Expected,
    deadline: Duration,
    now: Timestamp,
) -> Choice {
    let (current, name) = (configuration.revision_generation(), configuration.revision_name());
    let (is_named, is_unedited) =
        (configuration.spec.template.name().is_some(), configuration.metadata.generation <= Some(1));
    let created = configuration.status().and_then(|status| status.latest.created.as_ref());
    let inherited = || family.iter().filter(|revision| is_inherited(revision));

    if is_unedited {
        let number = |revision: &Arc<Revision>| match is_named {
            true => revision.configuration_generation().filter(|_| revision.name_any() == name),
            false => number_in(configuration, &revision.name_any()).filter(|_| is_made_from(revision, configuration)),
        };
        let original = inherited().filter_map(number).max();
        if let Some(number) = original.filter(|number| *number >= current || created != Some(&name)) {
            return Choice::Number(number.max(1));
        }
    }
    let is_own = |found: &Arc<Revision>| is_named || !is_inherited(found) || is_made_from(found, configuration);
    if created == Some(&name) || family.iter().any(|found| found.name_any() == name && is_own(found)) {
        return Choice::Number(current);
    }

    let is_first = (is_unedited || created.is_none()) && inherited().count() == family.len();
    let expected = if is_first && !is_named { expected() } else { Expected { is_routed: true, missing: None } };
    let (waited, is_restoring) = (since_last_arrival(configuration, family, now), is_restoring(configuration, family));
    let wait = |message: String| Choice::Wait(Condition::waiting(AWAITING_RESTORE, message));
    match expected.missing {
        _ if !is_unedited => {}
        Some(number) if waited < deadline => {
            let missing = names::child(&configuration.name_any(), &format!("-{number:05}"));
            return wait(format!(
                "A Route names Revision {missing:?}, which does not exist and may have had another template. Restore \
                 it, or take it out of the traffic of the Service or the Route."
            ));
        }
        None if is_restoring && waited < if expected.is_routed { QUIET.min(deadline) } else { deadline } => {
            return wait("This comes from a backup. Waiting for its Revisions and Routes to be restored too.".into());
        }
        _ => {}
    }
    let taken = inherited().flat_map(|one| [one.configuration_generation(), number_in(configuration, &one.name_any())]);
    let highest = taken.chain([expected.missing]).flatten().max().unwrap_or(0);
    Choice::Number(current.max(highest.saturating_add(1)))
}

#[cfg(test)]
mod tests {
    use ebb_api::keys;
    use ebb_kube::restore::RESTORED;
    use serde_json::{Value, from_value, json};

    use super::*;

    const DEADLINE: Duration = Duration::from_secs(600);

    fn metadata(name: &str, is_restored: bool) -> Value {
        let annotations = if is_restored { json!({RESTORED: "true"}) } else { json!({}) };
        json!({"name": name, "generation": 1, "creationTimestamp": Timestamp::UNIX_EPOCH, "annotations": annotations})
    }

    fn configuration(is_restored: bool) -> Configuration {
        let spec = json!({"template": {"spec": {"containers": [{"name": "app", "image": "new"}]}}});
        from_value(json!({"metadata": metadata("shop", is_restored), "spec": spec})).unwrap()
    }

    /// `images` are those of the restored Revisions from the first on. Each target is a number, 0 for the latest.
    fn choice(configuration: &Configuration, images: &[&str], traffic: &[(i64, i64)], second: i64) -> Option<i64> {
        let revision = |(image, number): (&&str, i64)| {
            let mut metadata = metadata(&format!("shop-{number:05}"), true);
            metadata["labels"] = json!({keys::CONFIGURATION_GENERATION: number.to_string()});
            let spec = json!({"containers": [{"name": "app", "image": image}]});
            Arc::new(from_value::<Revision>(json!({"metadata": metadata, "spec": spec})).unwrap())
        };
        let family: Vec<_> = images.iter().zip(1..).map(revision).collect();
        let traffic = Vec::from_iter(traffic.iter().map(|&(number, percent)| TrafficTarget {
            revision_name: (number > 0).then(|| format!("shop-{number:05}")),
            percent: Some(percent),
            ..TrafficTarget::default()
        }));
        let (mut expected, exists) = (Expected::default(), |name: &str| family.iter().any(|it| it.name_any() == name));
        expected.add(configuration, &traffic, is_restoring(configuration, &family), exists);
        match choose(configuration, &family, || expected, DEADLINE, Timestamp::from_second(second).unwrap()) {
            Choice::Number(number) => Some(number),
            Choice::Wait(_) => None,
        }
    }

    #[test]
    fn new_configuration_takes_the_first_name_unless_the_traffic_expects_two_revisions() {
        for (traffic, expected) in [
            (&[][..], Some(1)),
            (&[(0, 100)], Some(1)),
            (&[(1, 100)], Some(1)),
            (&[(1, 100), (0, 0)], Some(1)),
            (&[(1, 90), (0, 10)], None),
            (&[(1, 90), (2, 10)], None),
        ] {
            assert_eq!(choice(&configuration(false), &[], traffic, 0), expected, "{traffic:?}");
        }
    }

    #[test]
    fn restored_configuration_finds_its_revision_or_takes_a_name_that_nothing_had() {
        for (images, traffic, second, expected) in [
            (&["old", "new"][..], &[][..], 0, Some(2)),
            (&["new", "old", "new"], &[], 0, Some(3)),
            (&[], &[], 599, None),
            (&[], &[], 600, Some(1)),
            (&[], &[(0, 100)], 9, None),
            (&[], &[(0, 100)], 10, Some(1)),
            (&[], &[(1, 100)], 599, None),
            (&[], &[(1, 100)], 600, Some(2)),
            (&["old"], &[(1, 90), (0, 10)], 10, Some(2)),
            (&["old"], &[(1, 90), (2, 10)], 599, None),
            (&["old"], &[(1, 90), (2, 10)], 600, Some(3)),
        ] {
            let found = choice(&configuration(true), images, traffic, second);
            assert_eq!(found, expected, "{images:?} and {traffic:?} at {second}");
        }
    }

    #[test]
    fn edit_during_a_restore_neither_waits_nor_takes_an_old_name() {
        let mut edited = configuration(true);
        edited.metadata.generation = Some(2);
        assert_eq!(choice(&edited, &["old"], &[(1, 90), (2, 10)], 0), Some(3));
        assert_eq!(choice(&edited, &["old", "older", "oldest"], &[(0, 100)], 0), Some(4));
    }
}
