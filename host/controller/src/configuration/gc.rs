//! Garbage collection: deletes a Configuration's old Revisions, as `config-gc` says.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ebb_api::{
    config::RevisionGc,
    keys,
    serving::{Configuration, LatestRevisions, Revision, RoutingState},
};
use ebb_kube::{Key, owners::is_child, queue::ReconcileResult};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::context::Reconciliation;

/// Whatever the settings, a Revision stays this long after its last Route, since the proxies see that change late.
const DELETION_DELAY: Duration = Duration::from_secs(5);

pub async fn collect(
    pass: &Reconciliation<'_>,
    configuration: &Configuration,
    latest: &LatestRevisions,
) -> ReconcileResult {
    let (cluster, config) = (&pass.cluster, pass.cluster.config());
    let mut unused = cluster.revisions.by_index(&Key::of(configuration));
    unused.retain(|revision| {
        is_child(&**revision, configuration)
            && is_unused(revision, latest)
            // The routing state lags behind a Route that has only just begun to name the Revision.
            && cluster.routes.by_index(&Key::of(&**revision)).is_empty()
    });
    let (expired, mut requeue) = choose(unused, &config.gc, pass.now);
    for revision in expired {
        let load = pass.links.observe(&Key::of(&*revision), 0);
        if load.in_flight > 0 || load.queued > 0 {
            requeue = Some(DELETION_DELAY);
        } else {
            let name = revision.name_any();
            cluster
                .revisions
                .delete(&*revision)
                .await
                .with_context(|| format!("cannot delete the Revision {name:?}"))?;
        }
    }
    Ok(requeue)
}

fn is_unused(revision: &Revision, latest: &LatestRevisions) -> bool {
    revision.routing_state() == RoutingState::Reserve
        && revision.metadata.deletion_timestamp.is_none()
        && ![&latest.ready, &latest.created].contains(&&revision.metadata.name)
        && !revision.annotations().get(keys::NO_GC).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// The Revisions to delete now, and how long until another is due.
fn choose(
    mut unused: Vec<Arc<Revision>>,
    config: &RevisionGc,
    now: Timestamp,
) -> (Vec<Arc<Revision>>, Option<Duration>) {
    let time_left = |since: Option<Timestamp>, period: Duration| {
        period.saturating_sub(now.duration_since(since.unwrap_or(now)).try_into().unwrap_or_default())
    };
    // `None` where age does not count.
    let stale_in = |revision: &Revision| {
        let created =
            config.since_created.map(|period| time_left(revision.creation_timestamp().map(|time| time.0), period));
        created.max(config.since_routed.map(|period| time_left(revision.routing_changed(), period)))
    };
    let is_stale = |revision: &Revision| stale_in(revision) == Some(Duration::ZERO);
    unused.sort_by_cached_key(|one| (!is_stale(one), one.routing_changed(), one.configuration_generation()));

    let (above_min, above_max) =
        (unused.len().saturating_sub(config.min), unused.len().saturating_sub(config.max.unwrap_or(usize::MAX)));
    let count = unused.iter().filter(|revision| is_stale(revision)).count().min(above_min).max(above_max);
    let kept = unused.split_off(count);
    let delay_left = |revision: &Revision| {
        Some(time_left(revision.routing_changed(), DELETION_DELAY)).filter(|time_left| !time_left.is_zero())
    };
    let aging = kept.iter().filter(|_| count < above_min).filter_map(|revision| stale_in(revision));
    let requeue = unused.iter().filter_map(|revision| delay_left(revision)).chain(aging).min();
    unused.retain(|revision| delay_left(revision).is_none());
    (unused, requeue)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    fn now() -> Timestamp {
        Timestamp::UNIX_EPOCH + 1000 * HOUR
    }

    /// With the hours since it was made, and since it was routed.
    fn revision(name: &str, created: u32, routed: u32) -> Revision {
        let metadata = json!({
            "name": name, "creationTimestamp": now() - created * HOUR, "labels": {keys::ROUTING_STATE: "reserve"},
            "annotations": {keys::ROUTING_STATE_MODIFIED: now() - routed * HOUR},
        });
        serde_json::from_value(json!({"metadata": metadata, "spec": {"containers": []}})).unwrap()
    }

    #[test]
    fn each_setting_limits_what_is_deleted() {
        let all = [("a", 90, 80), ("b", 80, 2), ("c", 70, 60), ("d", 30, 20), ("e", 1, 0)];
        let all: Vec<_> = all.map(|(name, created, routed)| Arc::new(revision(name, created, routed))).into();
        for (created, routed, min, max, deleted, requeue) in [
            (Some(48), Some(15), 0, None, "ac", Some(13 * HOUR)),
            (Some(48), Some(15), 4, None, "a", None),
            (Some(48), Some(15), 5, None, "", None),
            (Some(48), None, 0, None, "acb", Some(18 * HOUR)),
            (None, Some(15), 0, None, "acd", Some(13 * HOUR)),
            (Some(48), Some(15), 2, Some(2), "acd", None),
            (None, None, 0, None, "", None),
            (None, None, 0, Some(3), "ac", None),
            (None, None, 0, Some(0), "acdb", Some(DELETION_DELAY)),
        ] {
            let hours = |hours: Option<u32>| hours.map(|hours| hours * HOUR);
            let config = RevisionGc { since_created: hours(created), since_routed: hours(routed), min, max };
            let (expired, next) = choose(all.clone(), &config, now());
            assert_eq!(
                (String::from_iter(expired.iter().map(|one| one.name_any())), next),
                (deleted.into(), requeue),
                "{config:?}"
            );
        }
    }

    #[test]
    fn routed_latest_and_marked_revisions_are_never_deleted() {
        let latest = LatestRevisions { created: Some("created".into()), ready: Some("ready".into()) };
        let [old, created, ready, mut routed, mut marked] =
            ["old", "created", "ready", "a", "b"].map(|name| revision(name, 99, 99));
        routed.labels_mut().insert(keys::ROUTING_STATE.into(), "active".into());
        marked.annotations_mut().insert(keys::NO_GC.into(), "True".into());
        assert_eq!(
            [old, created, ready, routed, marked].map(|one| is_unused(&one, &latest)),
            [true, false, false, false, false]
        );
    }
}
