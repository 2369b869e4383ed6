//! Keeps a copy of each withdrawal on the withdrawn Revision. A backup has no statuses, and a restored Route would
//! otherwise give that Revision all traffic.

use std::collections::BTreeMap;

use anyhow::Context as _;
use ebb_api::{
    rollout::WITHDRAWN,
    serving::{Revision, Route},
};
use ebb_kube::{Cluster, Key};
use ebb_rollout::{Rollout, Stage};
use kube::ResourceExt;
use serde_json::json;

use super::choice::followed;
use crate::rollouts::Rollouts;

/// By Route.
fn copies(revision: &Revision) -> BTreeMap<String, Rollout> {
    revision.annotations().get(WITHDRAWN).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

pub fn restore(cluster: &Cluster, route: &Route, rollouts: &mut Rollouts) {
    for (configuration, newest) in followed(cluster, route) {
        let revision = cluster.revisions.get(&Key::of(route).sibling(newest));
        let copy = revision.and_then(|revision| copies(&revision).remove(&route.name_any()));
        rollouts.0.extend(copy.filter(|it| it.stage == Stage::RolledBack).map(|rollout| (configuration, rollout)));
    }
}

/// Also removes the copy from a Revision that has traffic again.
pub async fn record_withdrawals(cluster: &Cluster, route: &Route, rollouts: &Rollouts) -> anyhow::Result<()> {
    let withdrawn = rollouts.0.values().filter(|it| it.stage == Stage::RolledBack).map(|it| (&*it.new, Some(it)));
    let served = route.status.iter().flat_map(|status| &status.routing.traffic).filter_map(|it| it.revision());
    for (name, wanted) in withdrawn.chain(served.filter(|name| !rollouts.has_withdrawn(name)).map(|name| (name, None)))
    {
        let Some(revision) = cluster.revisions.get(&Key::of(route).sibling(name)) else { continue };
        let mut copies = copies(&revision);
        if copies.remove(&route.name_any()).as_ref() != wanted {
            copies.extend(wanted.map(|rollout| (route.name_any(), rollout.clone())));
            let value = (!copies.is_empty()).then(|| json!(copies).to_string());
            let patched =
                cluster.revisions.patch(&*revision, json!({"metadata": {"annotations": {WITHDRAWN: value}}})).await;
            patched.with_context(|| format!("cannot note the rollback on the Revision {name:?}"))?;
        }
    }
    Ok(())
}
