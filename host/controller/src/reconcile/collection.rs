//! Deletes a Configuration's old Revisions, as `config-gc` says.

use std::{sync::Arc, time::Duration};

use anyhow::Context as _;
use ebb_api::{
    config::Collection,
    keys,
    serving::{Configuration, LatestRevisions, Revision, RoutingState},
};
use ebb_kube::{Key, owners::is_child, queue::Outcome};
use jiff::Timestamp;
use kube::ResourceExt;

use crate::context::Context;

/// Whatever the settings, a Revision outlasts its Routes by this long: the proxies hear of a change after it is made.
const GRACE: Duration = Duration::from_secs(5);

pub async fn collect(context: &Context, configuration: &Configuration, latest: &LatestRevisions) -> Outcome {
    let (cluster, config) = (&context.cluster, context.cluster.config());
    let mut spare = cluster.revisions.related(&Key::of(configuration));
    spare.retain(|revision| {
        is_child(&**revision, configuration)
            && is_spare(revision, latest)
            // Its label lags behind a Route that has just come to name it.
            && cluster.routes.related(&Key::of(&**revision)).is_empty()
    });
    let (expired, mut again) = choose(spare, &config.collection, Timestamp::now());
    for revision in expired {
        let load = context.links.observe(&Key::of(&*revision), 0);
        if load.in_flight > 0 || load.queued > 0 {
            again = Some(GRACE);
        } else {
            let name = revision.name_any();
            cluster
                .revisions
                .delete(&*revision)
                .await
                .with_context(|| format!("cannot delete the Revision {name:?}"))?;
        }
    }
    Ok(again)
}

fn is_spare(revision: &Revision, latest: &LatestRevisions) -> bool {
    revision.routing_state() == RoutingState::Reserve
        && revision.metadata.deletion_timestamp.is_none()
        && ![&latest.ready, &latest.created].contains(&&revision.metadata.name)
        && !revision.annotations().get(keys::NO_GC).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Those to delete now, and when the next one's time comes.
fn choose(
    mut spare: Vec<Arc<Revision>>,
    config: &Collection,
    now: Timestamp,
) -> (Vec<Arc<Revision>>, Option<Duration>) {
    let left = |since: Option<Timestamp>, period: Duration| {
        period.saturating_sub(now.duration_since(since.unwrap_or(now)).try_into().unwrap_or_default())
    };
    // `None` where age does not count.
    let stale_in = |revision: &Revision| {
        let created = config.since_created.map(|period| left(revision.creation_timestamp().map(|time| time.0), period));
        created.max(config.since_routed.map(|period| left(revision.routing_changed(), period)))
    };
    let is_stale = |revision: &Revision| stale_in(revision) == Some(Duration::ZERO);
    spare.sort_by_cached_key(|one| (!is_stale(one), one.routing_changed(), one.configuration_generation()));

    let (surplus, excess) =
        (spare.len().saturating_sub(config.min), spare.len().saturating_sub(config.max.unwrap_or(usize::MAX)));
    let count = spare.iter().filter(|revision| is_stale(revision)).count().min(surplus).max(excess);
    let kept = spare.split_off(count);
    let grace = |revision: &Revision| Some(left(revision.routing_changed(), GRACE)).filter(|left| !left.is_zero());
    let aging = kept.iter().filter(|_| count < surplus).filter_map(|revision| stale_in(revision));
    let again = spare.iter().filter_map(|revision| grace(revision)).chain(aging).min();
    spare.retain(|revision| grace(revision).is_none());
    (spare, again)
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
    fn each_setting_has_its_say() {
        let all = [("a", 90, 80), ("b", 80, 2), ("c", 70, 60), ("d", 30, 20), ("e", 1, 0)];
        let all: Vec<_> = all.map(|(name, created, routed)| Arc::new(revision(name, created, routed))).into();
        for (created, routed, min, max, deleted, again) in [
            (Some(48), Some(15), 0, None, "ac", Some(13 * HOUR)),
            (Some(48), Some(15), 4, None, "a", None),
            (Some(48), Some(15), 5, None, "", None),
            (Some(48), None, 0, None, "acb", Some(18 * HOUR)),
            (None, Some(15), 0, None, "acd", Some(13 * HOUR)),
            (Some(48), Some(15), 2, Some(2), "acd", None),
            (None, None, 0, None, "", None),
            (None, None, 0, Some(3), "ac", None),
            (None, None, 0, Some(0), "acdb", Some(GRACE)),
        ] {
            let hours = |hours: Option<u32>| hours.map(|hours| hours * HOUR);
            let config = Collection { since_created: hours(created), since_routed: hours(routed), min, max };
            let (expired, next) = choose(all.clone(), &config, now());
            assert_eq!(
                (String::from_iter(expired.iter().map(|one| one.name_any())), next),
                (deleted.into(), again),
                "{config:?}"
            );
        }
    }

    #[test]
    fn routed_latest_and_marked_revisions_are_never_spare() {
        let latest = LatestRevisions { created: Some("created".into()), ready: Some("ready".into()) };
        let [old, created, ready, mut routed, mut marked] =
            ["old", "created", "ready", "a", "b"].map(|name| revision(name, 99, 99));
        routed.labels_mut().insert(keys::ROUTING_STATE.into(), "active".into());
        marked.annotations_mut().insert(keys::NO_GC.into(), "True".into());
        assert_eq!(
            [old, created, ready, routed, marked].map(|one| is_spare(&one, &latest)),
            [true, false, false, false, false]
        );
    }
}
