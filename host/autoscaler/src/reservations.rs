//! Lowers the requests of a pod in standby, and restores them after a wake, by in-place resize.
//!
//! It has a queue of its own, so that no scaling decision waits for a resize. The plan sets each revision's goal, and
//! reads the outcome. A new leader tries every goal once more, so nothing but the original requests is stored.

mod lowering;
mod requests;
#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use ebb_api::{keys::ORIGINAL_REQUESTS, pod::Pod, standby::Mode, status::Condition};
use ebb_kube::{
    Cluster, Key,
    queue::{BLOCKED_RETRY, Queue, ReconcileResult},
};
use k8s_openapi::api::core::v1::{self as core, LimitRange};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use parking_lot::Mutex;
use serde_json::json;

use self::requests::Requests;
pub use self::requests::{request, running};

const WORKERS: usize = 4;

/// The requests that a pod should have.
#[derive(Clone, Debug, PartialEq)]
pub struct Goal {
    pub pod: Key,
    /// `None` for the original requests.
    pub standby: Option<Mode>,
}

#[derive(Clone)]
pub struct Outcome {
    pub goal: Goal,
    /// Why the pod's spec falls short of the goal. The message is a clause, to follow "since".
    pub problem: Option<Condition>,
}

pub struct Reservations {
    cluster: Arc<Cluster>,
    /// By Revision.
    records: Mutex<HashMap<Key, Record>>,
    queue: Queue<Key>,
    scaling_queue: Arc<Queue<Key>>,
}

struct Record {
    goal: Goal,
    /// Of the latest attempt, which may have begun for an earlier goal.
    outcome: Option<Outcome>,
}

impl Reservations {
    pub fn new(cluster: Arc<Cluster>, scaling_queue: Arc<Queue<Key>>) -> Arc<Self> {
        Arc::new(Self { cluster, records: Mutex::default(), queue: Queue::default(), scaling_queue })
    }

    pub fn set_goal(&self, revision: &Key, goal: Option<Goal>) {
        let mut records = self.records.lock();
        match goal.filter(|_| self.cluster.environment.capabilities.reserves_resources) {
            None => drop(records.remove(revision)),
            Some(goal) if records.get(revision).is_some_and(|record| record.goal == goal) => {}
            Some(goal) => {
                // An app that is awake needs its share of the node more than the node needs room.
                let add = if goal.standby.is_none() { Queue::add_urgent } else { Queue::add };
                records.insert(revision.clone(), Record { goal, outcome: None });
                add(&self.queue, revision.clone());
            }
        }
    }

    pub fn outcome(&self, revision: &Key) -> Option<Outcome> {
        self.records.lock().get(revision)?.outcome.clone()
    }

    pub fn clear(&self) {
        self.records.lock().clear();
    }

    pub async fn run(&self) {
        self.queue.run(WORKERS, async {}, |revision| async move { Box::pin(self.pursue(&revision)).await }).await;
    }

    /// A refusal to shrink stands for this standby. A refusal to grow is retried, since a quota may have room again.
    async fn pursue(&self, revision: &Key) -> ReconcileResult {
        let Some(goal) = self.records.lock().get(revision).map(|record| record.goal.clone()) else { return Ok(None) };
        let Some(pod) = self.cluster.pods.get(&goal.pod) else { return Ok(None) };
        let (problem, result) = match self.resize(&pod, goal.standby).await {
            Ok(problem) => (problem, Ok(None)),
            Err(kube::Error::Api(status)) if matches!(status.code, 400 | 403 | 422) => {
                let cause = format!("Kubernetes refuses the resize: {}", status.message);
                (Some(Condition::failed("ResizeRefused", cause)), Ok(goal.standby.is_none().then_some(BLOCKED_RETRY)))
            }
            Err(error) => {
                let problem = Condition::failed("ResizeFailed", format!("the resize has failed: {error}"));
                (Some(problem), Err(anyhow::Error::new(error).context(format!("cannot resize the pod {}", goal.pod))))
            }
        };
        if let Some(record) = self.records.lock().get_mut(revision) {
            record.outcome = Some(Outcome { goal, problem });
        }
        self.scaling_queue.add(revision.clone());
        result
    }

    /// The cache has no specs, so this reads the pod.
    async fn resize(&self, cached: &Pod, standby: Option<Mode>) -> kube::Result<Option<Condition>> {
        let (Key { namespace, name }, client) = (Key::of(cached), &self.cluster.client);
        let pods = Api::<core::Pod>::namespaced(client.clone(), &namespace);
        let Some(pod) = pods.get_opt(&name).await? else { return Ok(None) };
        let Some(spec) = &pod.spec else { return Ok(None) };
        let noted = pod.annotations().get(ORIGINAL_REQUESTS).and_then(|text| serde_json::from_str(text).ok());
        let is_noted = noted.is_some();
        let original: Requests = noted.unwrap_or_else(|| requests::of(spec));

        let (wanted, problem) = match standby {
            Some(mode) if !original.is_empty() => {
                if let Some(obstacle) = lowering::obstacle(&pod) {
                    return Ok(Some(obstacle));
                }
                let ranges = Api::<LimitRange>::namespaced(client.clone(), &namespace);
                lowering::lower(spec, &original, mode, &ranges.list(&ListParams::default()).await?.items)
            }
            _ => (original.clone(), None),
        };
        let Some(patch) = requests::patch(spec, &wanted) else { return Ok(problem) };
        if !is_noted {
            let note = json!({"metadata": {"annotations": {ORIGINAL_REQUESTS: json!(original).to_string()}}});
            self.cluster.pods.patch(cached, note).await?;
        }
        match pods.patch_subresource("resize", &name, &PatchParams::default(), &Patch::Strategic(patch)).await {
            // If it is the pod that is missing, the outcome no longer matters.
            Err(kube::Error::Api(status)) if status.code == 404 => {
                let cause = "the cluster has no in-place resize, which Kubernetes has from 1.33 on";
                Ok(Some(Condition::failed("ResizeUnsupported", cause)))
            }
            resized => resized.map(|_| problem),
        }
    }
}
