//! Keeps traffic where it is until the Revisions that are to get more of it have the pods for the present load.

use std::{collections::BTreeMap, time::Duration};

use ebb_api::{
    config::rules,
    keys,
    serving::{Route, TrafficTarget},
    status::Condition,
};
use ebb_autoscaler::Snapshot;
use ebb_kube::Key;
use kube::ResourceExt;

use crate::context::Context;

/// Nothing tells a Route of a Revision that it does not serve yet.
pub const POLL: Duration = Duration::from_millis(100);

/// A policy follows a gradual rollout's steps by itself, up to this share.
const SMALL_STEP: f32 = 0.1;

/// After this long the traffic moves to whatever pods there are, unless the Route names another time.
const PATIENCE: Duration = Duration::from_secs(120);

const RECENT_SECONDS: u32 = 5;

/// What all of a Route's traffic comes to.
#[derive(Default)]
struct Load {
    concurrency: f32,
    requests: f32,
    /// The fewest pods with which any of its Revisions would serve all of it, going by that Revision's share.
    pods: Option<f32>,
}

impl Load {
    fn of(context: &Context, shares: &BTreeMap<Key, f32>) -> Self {
        let mut load = Self::default();
        for (key, share) in shares {
            let seen = context.links.observe(key, RECENT_SECONDS);
            let seconds = seen.history.len().max(1) as f32;
            let average = seen.history.iter().map(|sample| sample.concurrency).sum::<f32>() / seconds;
            load.concurrency += average.max(seen.in_flight.saturating_add(seen.queued) as f32);
            load.requests += seen.history.iter().map(|sample| sample.requests).sum::<f32>() / seconds;
            let pods = Snapshot::find(&context.scaling, key).map(|snapshot| snapshot.serving.len() as f32 / share);
            load.pods = load.pods.into_iter().chain(pods.filter(|pods| *pods > 0.0)).reduce(f32::min);
        }
        load
    }

    /// For a Revision with this share and this `containerConcurrency`. Pods that the load cannot explain do not count.
    fn pods_for(&self, share: f32, limit: u32) -> u32 {
        let as_before = self.pods.unwrap_or(1.0).min(self.concurrency.max(self.requests));
        let for_slots = if limit == 0 { 0.0 } else { self.concurrency / limit as f32 };
        // Rounding must not make 3 pods into 4.
        (as_before.max(for_slots) * share * 0.9999).ceil() as u32
    }
}

/// The error says what the move waits for.
pub fn prepare(
    context: &Context,
    route: &Route,
    served: &[TrafficTarget],
    next: &[TrafficTarget],
    is_rolling: bool,
) -> Result<(), Condition> {
    let patience =
        keys::SCALE_AHEAD.get(route.annotations()).map(str::trim).and_then(rules::SECONDS.1).unwrap_or(PATIENCE);
    let (route, leeway) = (&Key::of(route), if is_rolling { SMALL_STEP } else { 0.0 });
    let (before, mut gaining) = (shares(route, served), shares(route, next));
    gaining.retain(|key, share| *share > before.get(key).unwrap_or(&0.0) + leeway);
    if gaining.is_empty() {
        return Ok(());
    }
    let load = Load::of(context, &before);
    let need = |(key, share): (&Key, &f32)| {
        let snapshot = Snapshot::find(&context.scaling, key)?;
        let pods = load.pods_for(*share, snapshot.revision.spec.concurrency_limit());
        Some((pods.min(snapshot.bounds.max.unwrap_or(u32::MAX)), snapshot))
    };
    let needs: Vec<_> = gaining.iter().filter_map(need).filter(|(pods, _)| *pods > 0).collect();
    let short = needs.iter().find(|(pods, snapshot)| snapshot.serving.len() < *pods as usize && !snapshot.lacks_room());
    if let Some((pods, snapshot)) = short {
        let wanted = needs.iter().map(|(pods, snapshot)| (snapshot.key.clone(), *pods)).collect();
        if context.scaling.warmups.ask(route, wanted) < patience {
            let (name, ready) = (&snapshot.key.name, snapshot.serving.len());
            let message = format!(
                "Revision {name:?} gets its traffic once it has pods for the load: {ready} of {pods}. To move it now, set the annotation {}: 0s.",
                keys::SCALE_AHEAD.preferred()
            );
            return Err(Condition::waiting("ScalingUp", message));
        }
    }
    // Its policy then keeps the pods for as long as it would have for a load of its own.
    for (_, Snapshot { key, .. }) in &needs {
        context.links.inherit(key, before.keys(), gaining[key]);
    }
    Ok(())
}

/// The shares as they are, with the tags as they are to be.
pub fn meanwhile(served: &[TrafficTarget], next: Vec<TrafficTarget>) -> Vec<TrafficTarget> {
    let shares = served.iter().filter(|target| target.percent > Some(0));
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
