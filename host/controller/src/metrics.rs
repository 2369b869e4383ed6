//! The controller's metrics. Only the leader reports on resources, so that a sum over replicas counts each once.

mod cold_starts;
mod runners;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use cold_starts::ColdStarts;
use ebb_api::{
    autoscaling::Reachability,
    status::{Condition, HasConditions},
};
use ebb_kube::{Cache, Key, Kind};
use ebb_sandbox::{Failures, Sandbox};
use ebb_telemetry::{
    RevisionLabels,
    metrics::{Labels, Metric, Snapshot},
};
use kube::ResourceExt;

use crate::context::Context;

const LEADER: Metric = Metric::new("ebb_leader", "1 in the controller that writes, and 0 in the others.");
const DESIRED: Metric = Metric::new("ebb_pods_desired", "The pods that a revision should have.");
const READY: Metric = Metric::new("ebb_pods_ready", "The pods of a revision that take requests.");
const STANDBY: Metric = Metric::new("ebb_pods_standby", "The pods of a revision that are kept in standby.");
const FAILED: Metric =
    Metric::new("ebb_deploy_failed", "1 for each Service, Configuration, Route or DomainMapping that has failed.");

const PLUGIN_READY: Metric = Metric::new("ebb_plugin_ready", "1 if a Plugin is Ready, and 0 if not.");
const CALLS: Metric = Metric::new("ebb_plugin_calls_total", "Calls of a plugin.");
const TIME: Metric = Metric::new("ebb_plugin_call_seconds_total", "The time that a plugin's calls have taken.");
const MEMORY: Metric = Metric::new("ebb_plugin_memory_peak_bytes", "The most memory that a plugin has had in a call.");
const FAILURES: Metric = Metric::new("ebb_plugin_failures_total", "Calls that trapped or passed a limit.");

pub struct Metrics {
    context: Arc<Context>,
    cold_starts: Arc<ColdStarts>,
    is_leading: AtomicBool,
}

impl Metrics {
    pub fn new(context: &Arc<Context>) -> Self {
        Self { context: context.clone(), cold_starts: ColdStarts::new(context), is_leading: false.into() }
    }

    pub fn set_leading(&self, is_leading: bool) {
        self.is_leading.store(is_leading, Relaxed);
    }

    pub fn collect(&self, snapshot: &mut Snapshot) {
        let (Context { cluster, plugins, reconciles, .. }, is_leading) =
            (&*self.context, self.is_leading.load(Relaxed));
        snapshot.gauge(&LEADER, &Labels::default(), is_leading.into());
        reconciles.report(snapshot);
        report_plugin_calls(&plugins.sandbox, snapshot);
        if !is_leading {
            return;
        }
        for plugin in cluster.plugins.all() {
            snapshot.gauge(&PLUGIN_READY, &[("plugin", plugin.name_any())].into(), plugin.is_ready().into());
        }
        runners::report(&self.context, snapshot);
        report_failures(&cluster.services, snapshot);
        report_failures(&cluster.configurations, snapshot);
        report_failures(&cluster.routes, snapshot);
        report_failures(&cluster.mappings, snapshot);
        for revision in cluster.revisions.all() {
            let (key, labels) = (Key::of(&*revision), Labels::from(&RevisionLabels::from(&*revision)));
            let Some(autoscaler) = cluster.autoscalers.get(&key) else { continue };
            let Some(status) = autoscaler.status() else { continue };
            for (metric, pods) in [(DESIRED, status.desired_scale), (READY, status.actual_scale)] {
                snapshot.gauge(&metric, &labels, pods.unwrap_or(0).unsigned_abs().into());
            }
            if let Some(mode) = revision.status().and_then(|status| status.standby_mode) {
                snapshot.gauge(&STANDBY, &labels.with("mode", &mode.to_string()), status.standby.is_some().into());
            }
            let can_wake = status.actual_scale.unwrap_or(0) == 0
                && autoscaler.spec.reachability != Some(Reachability::Unreachable);
            self.cold_starts.report(&key, can_wake, &labels, snapshot);
        }
    }
}

/// Leaves out a Service's Configuration and Route, whose failures the Service reports.
fn report_failures<K: Kind + HasConditions>(cache: &Cache<K>, snapshot: &mut Snapshot) {
    let is_service = |kind: &str, version: &str| kind == "Service" && version.starts_with("serving.knative.dev/");
    for object in cache.all() {
        let Some(failure) = object.ready().filter(Condition::is_false) else { continue };
        if !object.owner_references().iter().any(|owner| is_service(&owner.kind, &owner.api_version)) {
            let (Key { namespace, name }, kind) = (Key::of(&*object), K::kind(&()).into_owned());
            let labels = [("kind", kind), ("namespace", namespace), ("name", name), ("reason", failure.reason)];
            snapshot.gauge(&FAILED, &labels.into(), 1);
        }
    }
}

fn report_plugin_calls(sandbox: &Sandbox, snapshot: &mut Snapshot) {
    for (name, usage) in sandbox.usage() {
        let labels = Labels::from([("plugin", name)]);
        snapshot.counter(&CALLS, &labels, usage.calls);
        snapshot.seconds(&TIME, &labels, usage.time);
        snapshot.gauge(&MEMORY, &labels, usage.peak_memory_bytes as u64);
        let Failures { time, memory, output, trap } = usage.failures;
        for (cause, count) in [("time", time), ("memory", memory), ("output", output), ("trap", trap)] {
            snapshot.counter(&FAILURES, &labels.with("cause", cause), count);
        }
    }
}
