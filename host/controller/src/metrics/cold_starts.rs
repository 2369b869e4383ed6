//! Times each wake-up, from a request that waits for a revision with no ready pod until it has one.
//!
//! A phase ends when the controller hears of it, since the times in a pod's status are whole seconds.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use ebb_api::keys;
use ebb_kube::{Cache, Key, Kind};
use ebb_link_server::LinkEvent;
use ebb_telemetry::metrics::{Histogram, Labels, Metric, Snapshot};
use parking_lot::Mutex;

use crate::context::Context;

const DURATION: Metric = Metric::new("ebb_cold_start_duration_seconds", "How long requests waited for a first pod.");
const PHASE: Metric = Metric::new("ebb_cold_start_phase_seconds_total", "The time of cold starts, by phase.");

/// Until the Deployment asks for a pod, the pod exists, its containers run, and it is ready.
const PHASES: [&str; 4] = ["scale", "create", "start", "ready"];

pub struct ColdStarts {
    context: Arc<Context>,
    records: Mutex<HashMap<Key, Record>>,
}

#[derive(Default)]
struct Record {
    /// Of the start that is under way: when it began, and when each phase so far ended.
    marks: Vec<Instant>,
    duration: Histogram,
    phases: [Duration; PHASES.len()],
}

impl ColdStarts {
    pub fn follow(context: &Arc<Context>) -> Arc<Self> {
        let this = Arc::new(Self { context: context.clone(), records: Mutex::default() });
        let starts = this.clone();
        context.links.subscribe(move |event| match event {
            LinkEvent::Demand(key) => starts.update(key, true),
            LinkEvent::Activity(key) => starts.update(key, false),
            LinkEvent::Serving(_) => {}
        });
        this.clone().follow_children(&context.cluster.deployments);
        this.clone().follow_children(&context.cluster.pods);
        let starts = this.clone();
        context.cluster.revisions.subscribe(move |old, new| {
            if let Some(old) = old.filter(|old| new.is_none_or(|new| new.metadata.uid != old.metadata.uid)) {
                starts.records.lock().remove(&Key::of(old));
            }
        });
        this
    }

    /// A revision that can be woken has its series from zero, so that a rate sees the first start too.
    pub(super) fn report(&self, revision: &Key, can_wake: bool, labels: &Labels, snapshot: &mut Snapshot) {
        let (all, none) = (self.records.lock(), Record::default());
        let Some(record) = all.get(revision).or(can_wake.then_some(&none)) else { return };
        snapshot.histogram(&DURATION, labels, &record.duration);
        for (phase, time) in PHASES.into_iter().zip(record.phases) {
            snapshot.seconds(&PHASE, &labels.with("phase", phase), time);
        }
    }

    fn follow_children<K: Kind>(self: Arc<Self>, cache: &Cache<K>) {
        cache.subscribe(move |old, new| {
            if let Some(key) = new.or(old).and_then(|child| Key::from_label(child, keys::REVISION)) {
                self.update(&key, false);
            }
        });
    }

    fn update(&self, key: &Key, is_demand: bool) {
        let (context, mut all) = (&*self.context, self.records.lock());
        let is_under_way = all.get(key).is_some_and(|record| !record.marks.is_empty());
        let Some(done) = (is_demand || is_under_way).then(|| phases_done(context, key)).flatten() else { return };
        if is_under_way || done < PHASES.len() {
            let is_awaited = context.links.observe(key, 0).queued > 0;
            all.entry(key.clone()).or_default().advance(done, is_awaited, Instant::now());
        }
    }
}

fn phases_done(Context { cluster, links, .. }: &Context, key: &Key) -> Option<usize> {
    let pods = cluster.pods_of(&*cluster.revisions.get(key)?);
    let of_pods = pods.iter().map(|pod| match pod {
        _ if links.is_serving(pod) => 4,
        // The helper is the last container to start.
        _ if links.has_heard(pod) || pod.status.phase == "Running" => 3,
        _ => 2,
    });
    let replicas = || {
        let name = &cluster.autoscalers.get(key)?.spec.scale_target_ref.name;
        cluster.deployments.get(&key.sibling(name))?.spec.as_ref()?.replicas
    };
    Some(of_pods.max().unwrap_or_else(|| replicas().is_some_and(|replicas| replicas > 0).into()))
}

impl Record {
    fn advance(&mut self, done: usize, is_awaited: bool, now: Instant) {
        // The requests have given up, and either no pod was asked for on their account, or none is any more.
        if !is_awaited && (self.marks.len() <= 1 || done == 0) && done < PHASES.len() {
            return self.marks.clear();
        }
        self.marks.resize(self.marks.len().max(done + 1), now);
        if done == PHASES.len() {
            self.duration.observe(now - self.marks[0]);
            self.phases.iter_mut().zip(self.marks.windows(2)).for_each(|(total, ends)| *total += ends[1] - ends[0]);
            self.marks.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each step is a second later than the last. Returns the count, and the seconds of each phase.
    fn after(steps: &[(usize, bool)]) -> (u64, [u64; 4]) {
        let (mut record, start) = (Record::default(), Instant::now());
        for (second, &(done, is_awaited)) in steps.iter().enumerate() {
            record.advance(done, is_awaited, start + Duration::from_secs(second as u64));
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
