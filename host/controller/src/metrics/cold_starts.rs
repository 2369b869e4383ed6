//! Times each cold start: from when a request waits for a revision with no ready pod, until the revision has one.
//!
//! A phase ends when the controller learns of it, since the times in a pod's status are whole seconds.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ebb_api::keys;
use ebb_autoscaler::ScaleTarget;
use ebb_kube::{Cache, Key, Kind};
use ebb_link_server::LinkEvent;
use ebb_telemetry::metrics::{Histogram, Labels, Metric, Snapshot};
use parking_lot::Mutex;

use crate::context::Context;

const DURATION: Metric = Metric::new("ebb_cold_start_duration_seconds", "How long requests waited for a first pod.");
const PHASE: Metric = Metric::new("ebb_cold_start_phase_seconds_total", "The time of cold starts, by phase.");

/// These end when the Deployment asks for a pod, when the pod exists, when its containers run, and when it is ready.
const PHASES: [&str; 4] = ["scale", "create", "start", "ready"];

pub struct ColdStarts {
    context: Arc<Context>,
    records: Mutex<HashMap<Key, Record>>,
}

#[derive(Default)]
struct Record {
    /// When the current cold start began, and when each of its phases so far ended. Empty between cold starts.
    times: Vec<Instant>,
    duration: Histogram,
    phases: [Duration; PHASES.len()],
}

impl ColdStarts {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        let this = Arc::new(Self { context: context.clone(), records: Mutex::default() });
        let starts = this.clone();
        context.links.subscribe(move |event| match event {
            LinkEvent::Demand(key) => starts.update(key, true),
            LinkEvent::Activity(key) => starts.update(key, false),
            LinkEvent::Serving(_) | LinkEvent::Refused(_) | LinkEvent::Loading(_) | LinkEvent::Runners(_) => {}
        });
        this.clone().subscribe_to(&context.cluster.deployments);
        this.clone().subscribe_to(&context.cluster.pods);
        let starts = this.clone();
        context.cluster.revisions.subscribe(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.metadata.uid != old.metadata.uid)) {
                starts.records.lock().remove(&Key::of(old));
            }
        });
        this
    }

    /// A revision that is scaled to zero gets its series before its first cold start, so that a rate counts that one.
    pub(super) fn report(&self, revision: &Key, can_wake: bool, labels: &Labels, snapshot: &mut Snapshot) {
        let (all, none) = (self.records.lock(), Record::default());
        let Some(record) = all.get(revision).or(can_wake.then_some(&none)) else { return };
        snapshot.histogram(&DURATION, labels, &record.duration);
        for (phase, time) in PHASES.into_iter().zip(record.phases) {
            snapshot.seconds(&PHASE, &labels.with("phase", phase), time);
        }
    }

    fn subscribe_to<K: Kind>(self: Arc<Self>, cache: &Cache<K>) {
        cache.subscribe(move |old, new| {
            if let Some(key) = new.or(old).and_then(|child| Key::from_label(child, keys::REVISION)) {
                self.update(&key, false);
            }
        });
    }

    fn update(&self, key: &Key, is_demand: bool) {
        let (context, mut all) = (&*self.context, self.records.lock());
        let is_under_way = all.get(key).is_some_and(|record| !record.times.is_empty());
        let Some(done) = (is_demand || is_under_way).then(|| phases_done(context, key)).flatten() else { return };
        if is_under_way || done < PHASES.len() {
            let has_queued_requests = context.links.observe(key, 0).queued > 0;
            all.entry(key.clone()).or_default().advance(done, has_queued_requests, Instant::now());
        }
    }
}

fn phases_done(Context { cluster, links, .. }: &Context, key: &Key) -> Option<usize> {
    let revision = cluster.revisions.get(key)?;
    let target = ScaleTarget::find(cluster, links, &revision);
    // The helper is the last container to start, and it connects before the kubelet reports the pod as running.
    let has_helper = || cluster.pods_of(&revision).iter().any(|pod| links.has_announced(pod));
    Some(match target.ready() {
        1.. => 4,
        0 if target.is_ready_at_once() => 4,
        0 if target.has_running_instance() || has_helper() => 3,
        0 if !target.is_empty() => 2,
        0 => (target.desired() > Some(0)).into(),
    })
}

impl Record {
    fn advance(&mut self, done: usize, has_queued_requests: bool, now: Instant) {
        // The requests have given up, and either they never caused a scale-up, or it has been undone.
        if !has_queued_requests && (self.times.len() <= 1 || done == 0) && done < PHASES.len() {
            return self.times.clear();
        }
        self.times.resize(self.times.len().max(done + 1), now);
        if done == PHASES.len() {
            self.duration.observe(now - self.times[0]);
            self.phases.iter_mut().zip(self.times.windows(2)).for_each(|(total, ends)| *total += ends[1] - ends[0]);
            self.times.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use ebb_testing::settle;

    use super::*;
    use crate::testing::{Fixture, NAMESPACE, deployment, pending_pod, ready_pod, revision};

    #[tokio::test(start_paused = true)]
    async fn deployment_and_pod_show_which_phases_are_over() {
        let fixture = Fixture::new().await;
        for (object, expected) in [
            (revision(1), 0),
            (deployment(1).set("spec.replicas", 0), 0),
            (deployment(1).set("spec.replicas", 1), 1),
            (pending_pod(1, "a"), 2),
            (pending_pod(1, "a").set("status.phase", "Running"), 3),
            (ready_pod(1, "a"), 4),
        ] {
            fixture.put(object);
            settle().await;
            assert_eq!(phases_done(&fixture.context, &Key::new(NAMESPACE, "app-00001")), Some(expected));
        }
    }

    /// Each step is a second later than the last. Returns the count, and the seconds of each phase.
    fn after(steps: &[(usize, bool)]) -> (u64, [u64; 4]) {
        let (mut record, start) = (Record::default(), Instant::now());
        for (second, &(done, has_queued_requests)) in steps.iter().enumerate() {
            record.advance(done, has_queued_requests, start + Duration::from_secs(second as u64));
        }
        (record.duration.count(), record.phases.map(|time| time.as_secs()))
    }

    #[test]
    fn time_goes_to_the_first_phase_that_was_not_over() {
        assert_eq!(after(&[(0, true), (1, true), (2, true), (2, true), (4, false)]), (1, [1, 1, 2, 0]));
        assert_eq!(after(&[(3, true), (4, true)]), (1, [0, 0, 0, 1]));
        assert_eq!(after(&[(0, true), (3, true), (1, true), (4, true)]), (1, [1, 0, 0, 2]), "a pod is replaced");
    }

    #[test]
    fn start_that_was_given_up_is_no_part_of_the_next() {
        assert_eq!(after(&[(0, true), (2, true), (0, false), (0, true), (4, true)]), (1, [1, 0, 0, 0]));
        assert_eq!(after(&[(0, true), (1, false), (2, true), (4, true)]), (1, [0, 0, 1, 0]));
    }
}
