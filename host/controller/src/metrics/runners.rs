//! The gauges of each namespace's shared runner.

use ebb_kube::Key;
use ebb_link::runner::Usage;
use ebb_telemetry::metrics::{Labels, Metric, Snapshot};

use crate::context::Context;

const DESIRED: Metric = Metric::new("ebb_runner_pods_desired", "The pods that a shared runner should have.");
const READY: Metric = Metric::new("ebb_runner_pods_ready", "The pods of a shared runner that are ready.");
const REVISIONS: Metric = Metric::new("ebb_runner_revisions", "The revisions that a shared runner holds.");
const BUSY: Metric = Metric::new("ebb_runner_busy_ratio", "The share of time in which a runner runs components.");
const MEMORY: Metric = Metric::new("ebb_runner_memory_ratio", "The share of a runner's memory for components in use.");

pub fn report(Context { cluster, links, .. }: &Context, snapshot: &mut Snapshot) {
    for deployment in cluster.runner_deployments.all() {
        let key = Key::of(&*deployment);
        let (labels, load) = (Labels::from([("namespace", &key.namespace)]), links.runners.load(&key.namespace));
        let desired = deployment.spec.as_ref().and_then(|spec| spec.replicas).map_or(0, i32::unsigned_abs);
        let ready = cluster.runner_pods.by_index(&key.sibling("")).iter().filter(|pod| pod.is_ready()).count();
        snapshot.gauge(&DESIRED, &labels, desired.into());
        snapshot.gauge(&READY, &labels, ready as u64);
        snapshot.gauge(&REVISIONS, &labels, load.revisions as u64);

        let latest = Vec::from_iter(load.usage.iter().filter_map(|reports| reports.last()));
        let mean =
            |share: fn(&Usage) -> f32| latest.iter().map(|it| f64::from(share(it))).sum::<f64>() / latest.len() as f64;
        if !latest.is_empty() {
            snapshot.ratio(&BUSY, &labels, mean(|usage| usage.busy));
            snapshot.ratio(&MEMORY, &labels, mean(|usage| usage.memory));
        }
    }
}
