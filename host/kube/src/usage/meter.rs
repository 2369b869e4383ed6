//! What each platform's way of measuring gives.

use std::{sync::Arc, time::Duration};

use ebb_api::pod::Pod;
use futures::future::BoxFuture;
use jiff::Timestamp;

pub trait UsageMeter: Send + Sync {
    /// Calls `report` once for each pod, as soon as that pod's answer is there. Every wait in it has a timeout.
    fn measure<'a>(&'a self, pods: &'a [Arc<Pod>], report: Report<'a>) -> BoxFuture<'a, ()>;
}

pub type Report<'a> = &'a (dyn Fn(&Pod, Measurement) + Sync);

/// A container is missing until it has been measured. The pod's tenant reads the error.
pub type Measurement = Result<Vec<ContainerUsage>, String>;

#[derive(Clone, Debug, PartialEq)]
pub struct ContainerUsage {
    pub name: String,
    /// By the clock of the pod's node.
    pub time: Timestamp,
    pub cpu: Cpu,
    /// The working set.
    pub memory_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cpu {
    /// Since the container started.
    Total(Duration),
    /// A recent average.
    Cores(f64),
}
