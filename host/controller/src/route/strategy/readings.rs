//! What a strategy is told about the two revisions.

use ebb_api::{
    keys,
    serving::Revision,
    status::{HasConditions, READY},
};
use ebb_autoscaler::Snapshot;
use ebb_kube::{Cluster, Key};
use ebb_rollout::{Reading, Rollout, Totals};
use ebb_sandbox::rollout::{Phase, Pods};

use crate::{context::Reconciliation, revision::room, rollout_meters::Meter};

pub fn read(pass: &Reconciliation, route: &Key, rollout: &Rollout, meter: &mut Meter) -> [Reading; 2] {
    let cluster = &pass.cluster;
    [(0, &rollout.old), (1, &rollout.new)].map(|(side, name)| {
        let key = route.sibling(name);
        let (revision, load) = (cluster.revisions.get_live(&key), pass.links.observe(&key, 0));
        let (seconds, responses) = meter.responses.as_mut().map(|both| both[side].take_new()).unwrap_or_default();
        Reading {
            phase: revision
                .as_ref()
                .map_or(Phase::Preparing, |revision| phase(cluster, revision, *name == rollout.new)),
            message: revision.map(|revision| revision.condition(READY).message).unwrap_or_default(),
            pods: pods(pass, &key),
            in_flight: load.in_flight,
            queued: load.queued,
            recent: Totals::new(seconds, responses),
        }
    })
}

fn phase(cluster: &Cluster, revision: &Revision, is_new: bool) -> Phase {
    // After a rollout, traffic follows the Configuration, which must by then name the new Revision.
    let is_latest_ready = || {
        let parent = Key::from_label(revision, keys::CONFIGURATION).and_then(|key| cluster.configurations.get(&key));
        parent.is_some_and(|parent| parent.status().is_some_and(|it| it.latest.ready == revision.metadata.name))
    };
    if revision.is_ready() {
        if !is_new || is_latest_ready() { Phase::Ready } else { Phase::Starting }
    } else if cluster.autoscalers.get(&Key::of(revision)).is_none() {
        Phase::Preparing
    } else if revision.has_failed() && !room::is_lacking(&revision.condition(READY)) {
        Phase::Failed
    } else {
        Phase::Starting
    }
}

fn pods(pass: &Reconciliation, revision: &Key) -> Pods {
    let snapshot = Snapshot::at(&pass.cluster, &pass.links, revision, pass.now);
    let (target, max_scale) = snapshot.map(|snapshot| (snapshot.target, snapshot.bounds.max)).unwrap_or_default();
    let all = pass.cluster.pods.by_index(revision);
    let stopping = all.iter().filter(|pod| pod.is_terminating() && !pod.has_ended()).count() as u32;
    Pods { ready: target.ready(), starting: target.starting(), stopping, max_scale, lacks_room: target.lacks_room() }
}
