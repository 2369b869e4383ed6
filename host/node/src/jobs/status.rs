//! A Job's status. It is on disk, and all that keeps a finished Job from running again.

use std::time::Duration;

use ebb_kube::Key;
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{Node, pod::now};

const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";
const RETRY: Duration = Duration::from_secs(2);

pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

pub fn has_finished(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| [COMPLETE, FAILED].contains(&&*condition.type_) && condition.status == "True")
}

pub async fn start(node: &Node, job: &Job) {
    // Nothing depends on this one.
    let _ = write(node, job, &json!({"startTime": now(), "active": 1})).await;
}

pub async fn refuse(node: &Node, job: &Job, Failure { reason, message }: Failure) {
    insist(node, job, json!({"active": null, "conditions": conditions(FAILED, reason, &message)})).await;
}

pub async fn finish(node: &Node, job: &Job, failure: Option<Failure>) {
    let status = match failure {
        Some(Failure { reason, message }) => {
            json!({"active": null, "failed": 1, "conditions": conditions(FAILED, reason, &message)})
        }
        None => {
            let conditions = conditions(COMPLETE, "CompletionsReached", "Reached expected number of succeeded pods");
            json!({"active": null, "succeeded": 1, "completionTime": now(), "conditions": conditions})
        }
    };
    insist(node, job, status).await;
}

fn conditions(kind: &str, reason: &str, message: &str) -> Value {
    json!([{"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": now()}])
}

/// Waits out a full disk.
async fn insist(node: &Node, job: &Job, status: Value) {
    let mut has_warned = false;
    while let Err(error) = write(node, job, &status).await {
        if !std::mem::replace(&mut has_warned, true) {
            tracing::warn!("cannot record the end of the Job {} yet: {error}", Key::of(job));
        }
        if node.stopping.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_none() {
            return;
        }
    }
}

async fn write(node: &Node, job: &Job, status: &Value) -> kube::Result<()> {
    let api = Api::<Job>::namespaced(node.client.clone(), &job.namespace().unwrap_or_default());
    let patch = Patch::Merge(json!({"metadata": {"uid": job.uid()}, "status": status}));
    match api.patch_status(&job.name_any(), &PatchParams::default(), &patch).await {
        // It has been deleted, and another may have its name.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        outcome => outcome.map(drop),
    }
}
