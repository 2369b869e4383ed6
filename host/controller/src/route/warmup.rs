//! Keeps traffic where it is until the Revisions that are to get more of it have the pods for the present load.

use std::{collections::BTreeMap, time::Duration};

use ebb_api::{
    config::rules,
    keys,
    serving::{Route, TrafficTarget},
    status::{Condition, HasConditions},
};
use ebb_autoscaler::Snapshot;
use ebb_kube::Key;
use ebb_link::proxy::REPORT_INTERVAL;
use kube::ResourceExt;

use crate::context::Reconciliation;

/// A change to a Revision's pods queues the waiting Routes at once. A change to the load does not, so they read each
/// new report.
const LOAD_RECHECK: Duration = REPORT_INTERVAL;

/// In a gradual rollout, a scaling policy keeps up with steps of up to this share without help.
const SMALL_STEP: f32 = 0.1;

/// After this long the traffic moves to whatever pods there are. The annotation `ebb.dev/scale-ahead` overrides it.
const DEFAULT_SCALE_AHEAD_TIMEOUT: Duration = Duration::from_secs(120);

/// The load is averaged over this long.
const RECENT_SECONDS: u32 = 5;

#[derive(PartialEq)]
pub enum Pace {
    /// The whole change at once.
    Whole,
    /// One step of a rollout.
    Gradual,
    /// Without waiting for pods.
    Urgent,
}

/// The load on all of a Route's Revisions together.
#[derive(Default)]
struct Load {
    concurrency: f32,
    requests: f32,
    /// The pods that the whole load needs: the least of each Revision's ready pods divided by its share.
    pods: Option<f32>,
}

impl Load {
    fn of(pass: &Reconciliation, shares: &BTreeMap<Key, f32>) -> Self {
        let mut load = Self::default();
        for (key, share) in shares {
            let seen = pass.links.observe(key, RECENT_SECONDS);
            let seconds = seen.history.len().max(1) as f32;
            let average = seen.history.iter().map(|sample| sample.concurrency).sum::<f32>() / seconds;
            load.concurrency += average.max(seen.in_flight.saturating_add(seen.queued) as f32);
            load.requests += seen.history.iter().map(|sample| sample.requests).sum::<f32>() / seconds;
            let pods = snapshot(pass, key).map(|snapshot| snapshot.awake() as f32 / share);
            load.pods = load.pods.into_iter().chain(pods.filter(|pods| *pods > 0.0)).reduce(f32::min);
        }
        load
    }

    /// For a Revision with this share and this `containerConcurrency`. It needs no more pods than there are requests,
    /// whatever `min-scale` gave the old Revision.
    fn pods_for(&self, share: f32, limit: u32) -> u32 {
        let as_before = self.pods.unwrap_or(1.0).min(self.concurrency.max(self.requests));
        let for_slots = if limit == 0 { 0.0 } else { self.concurrency / limit as f32 };
        // Rounding must not make 3 pods into 4.
        (as_before.max(for_slots) * share * 0.9999).ceil() as u32
    }
}

/// Requests the pods that a move from `served` to `next` needs. While the move must wait for them, returns the
/// condition to report and when to check again.
pub fn wait_for_pods(
    pass: &Reconciliation,
    route: &Route,
    served: &[TrafficTarget],
    next: &[TrafficTarget],
    pace: Pace,
) -> Option<(Condition, Duration)> {
    let timeout = keys::SCALE_AHEAD.get(route.annotations()).map(str::trim).and_then(|text| rules::SECONDS.parse(text));
    let (route, tolerance) = (&Key::of(route), if pace == Pace::Gradual { SMALL_STEP } else { 0.0 });
    let (before, mut gaining) = (shares(route, served), shares(route, next));
    let is_failing =
        |key: &Key| pass.links.is_failing(key) || pass.cluster.revisions.get(key).is_some_and(|it| it.has_failed());
    let leaves_failing = before.iter().any(|(key, share)| gaining.get(key).unwrap_or(&0.0) < share && is_failing(key));
    gaining.retain(|key, share| *share > before.get(key).unwrap_or(&0.0) + tolerance);
    if gaining.is_empty() {
        return None;
    }
    let load = Load::of(pass, &before);
    let pods_needed = |(key, share): (&Key, &f32)| {
        let snapshot = snapshot(pass, key)?;
        let pods = load.pods_for(*share, snapshot.revision.spec.concurrency_limit());
        Some((key.clone(), pods.min(snapshot.bounds.max.unwrap_or(u32::MAX))))
    };
    let needs = Vec::from_iter(gaining.iter().filter_map(pods_needed).filter(|(_, pods)| *pods > 0));
    let find_shortage = || {
        needs.iter().find_map(|(key, pods)| {
            let snapshot = snapshot(pass, key)?;
            (snapshot.awake() < *pods && !snapshot.target.lacks_room()).then(|| (&key.name, snapshot.awake(), *pods))
        })
    };
    if pace != Pace::Urgent && !leaves_failing && find_shortage().is_some() {
        let requested = needs.iter().cloned().collect();
        let waited = pass.scaling.warmups.request(route, requested, pass.now);
        let time_left = timeout.unwrap_or(DEFAULT_SCALE_AHEAD_TIMEOUT).saturating_sub(waited);
        // Read again, since a pod that became ready just before the request has not queued this Route.
        if let Some((name, ready, pods)) = find_shortage().filter(|_| !time_left.is_zero()) {
            let message = format!(
                "Revision {name:?} gets its traffic once it has pods for the load: {ready} of {pods}. To move it now, \
                 set the annotation {}: 0s.",
                keys::SCALE_AHEAD.preferred()
            );
            return Some((Condition::waiting("ScalingUp", message), time_left.min(LOAD_RECHECK)));
        }
    }
    // `inherit` queues each Route that waits for the Revision, which would cut short this Route's backoff.
    pass.scaling.warmups.withdraw(route);
    // With this history, the Revision's policy keeps the new pods as if the Revision had served the load itself.
    needs.iter().for_each(|(key, ..)| pass.links.inherit(key, before.keys(), gaining[key]));
    None
}

fn snapshot(pass: &Reconciliation, revision: &Key) -> Option<Snapshot> {
    Snapshot::at(&pass.cluster, &pass.links, revision, pass.now)
}

/// The old percents with the new tags, since a tag need not wait. Flagger looks for its target even at 0%.
pub fn traffic_while_waiting(served: &[TrafficTarget], next: Vec<TrafficTarget>) -> Vec<TrafficTarget> {
    let shares = served.iter().filter(|target| target.percent > Some(0) || target.tag().is_none());
    let tags = next.into_iter().filter(|target| target.tag().is_some());
    let shares = shares.map(|target| TrafficTarget { tag: None, ..target.clone() });
    shares.chain(tags.map(|target| TrafficTarget { percent: Some(0), ..target })).collect()
}

/// As fractions, without those of 0.
fn shares(route: &Key, traffic: &[TrafficTarget]) -> BTreeMap<Key, f32> {
    let mut shares = BTreeMap::new();
    for (name, percent) in traffic.iter().filter_map(|target| target.revision().zip(target.percent)) {
        *shares.entry(route.sibling(name)).or_default() += percent as f32 / 100.0;
    }
    shares.retain(|_, share| *share > 0.0);
    shares
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pods_follow_the_load() {
        for (concurrency, requests, pods, share, limit, expected) in [
            (0.0, 0.0, 5.0, 1.0, 0, 0),
            (0.01, 0.2, 5.0, 1.0, 0, 1),
            (700.0, 9000.0, 10.0, 1.0, 0, 10),
            (700.0, 9000.0, 10.0, 0.3, 0, 3),
            (700.0, 9000.0, 10.0, 1.0, 20, 35),
            (0.5, 900.0, 6.0, 1.0, 0, 6),
        ] {
            let load = Load { concurrency, requests, pods: Some(pods) };
            assert_eq!(load.pods_for(share, limit), expected, "{concurrency} at once, {share} of it, {limit} a pod");
        }
    }
}
