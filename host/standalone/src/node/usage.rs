//! Measures the node's pods: a container through the engine, and a component in this process.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use anyhow::Context;
use ebb_api::pod::Pod;
use ebb_kube::usage::{ContainerUsage, Cpu, Report, UsageMeter};
use ebb_runner::Workload;
use futures::{
    StreamExt,
    future::{BoxFuture, try_join_all},
    stream,
};
use jiff::Timestamp;
use parking_lot::Mutex;

use crate::node::engine::ContainerStats;

const CONCURRENT_PODS: usize = 4;

#[derive(Default)]
pub struct NodeMeter {
    /// By the pod's uid, each with its container's name.
    gauges: Mutex<HashMap<String, Vec<(String, Gauge)>>>,
}

#[derive(Clone)]
pub enum Gauge {
    Container(ContainerStats),
    Component(Weak<Workload>),
}

/// The pod can be measured until this is dropped.
pub struct Registration<'a> {
    meter: &'a NodeMeter,
    pod_uid: &'a str,
}

impl NodeMeter {
    pub fn register<'a>(&'a self, pod_uid: &'a str, gauges: Vec<(String, Gauge)>) -> Registration<'a> {
        self.gauges.lock().insert(pod_uid.into(), gauges);
        Registration { meter: self, pod_uid }
    }

    async fn measure_pod(&self, pod: &Pod, report: Report<'_>) {
        let gauges = self.gauges.lock().get(pod.id()).cloned().unwrap_or_default();
        let found = try_join_all(gauges.into_iter().map(|(name, gauge)| gauge.read(name))).await;
        report(pod, found.map(|found| found.into_iter().flatten().collect()).map_err(|error| format!("{error:#}")));
    }
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.meter.gauges.lock().remove(self.pod_uid);
    }
}

impl UsageMeter for NodeMeter {
    fn measure<'a>(&'a self, pods: &'a [Arc<Pod>], report: Report<'a>) -> BoxFuture<'a, ()> {
        Box::pin(stream::iter(pods).for_each_concurrent(CONCURRENT_PODS, move |pod| self.measure_pod(pod, report)))
    }
}

impl Gauge {
    async fn read(self, name: String) -> anyhow::Result<Option<ContainerUsage>> {
        let found = match self {
            Self::Container(stats) => {
                let found = stats.read().await.with_context(|| format!("the container {name} cannot be measured"))?;
                found.map(|(total, memory_bytes)| (Cpu::Total(total), memory_bytes))
            }
            Self::Component(workload) => {
                let usage = workload.upgrade().and_then(|workload| workload.measure());
                usage.map(|usage| (Cpu::Cores(usage.cpu_cores), usage.memory_bytes))
            }
        };
        Ok(found.map(|(cpu, memory_bytes)| ContainerUsage { name, time: Timestamp::now(), cpu, memory_bytes }))
    }
}
