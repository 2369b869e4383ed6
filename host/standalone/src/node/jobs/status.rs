//! A Job's status. It is stored on disk, and is the only thing that keeps a finished Job from running again.

use std::time::Duration;

use ebb_kube::Key;
use ebb_net::Backoff;
use k8s_openapi::api::batch::v1::Job;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::node::{context::Context, pod::now};

const COMPLETE: &str = "Complete";
const FAILED: &str = "Failed";
const WRITE_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(2));

pub struct Failure {
    pub reason: &'static str,
    pub message: String,
}

pub fn has_finished(job: &Job) -> bool {
    let mut conditions = job.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| [COMPLETE, FAILED].contains(&&*condition.type_) && condition.status == "True")
}

pub async fn start(context: &Context, job: &Job) {
    // Nothing depends on this write.
    let _ = write(context, job, &json!({"startTime": now(), "active": 1})).await;
}

pub async fn reject(context: &Context, job: &Job, Failure { reason, message }: Failure) {
    write_with_retries(context, job, json!({"active": null, "conditions": conditions(FAILED, reason, &message)})).await;
}

pub async fn finish(context: &Context, job: &Job, failure: Option<Failure>) {
    let status = match failure {
        Some(Failure { reason, message }) => {
            json!({"active": null, "failed": 1, "conditions": conditions(FAILED, reason, &message)})
        }
        None => {
            let conditions = conditions(COMPLETE, "CompletionsReached", "Reached expected number of succeeded pods");
            json!({"active": null, "succeeded": 1, "completionTime": now(), "conditions": conditions})
        }
    };
    write_with_retries(context, job, status).await;
}

fn conditions(kind: &str, reason: &str, message: &str) -> Value {
    json!([{"type": kind, "status": "True", "reason": reason, "message": message, "lastTransitionTime": now()}])
}

async fn write_with_retries(context: &Context, job: &Job, status: Value) {
    let mut backoff = WRITE_BACKOFF;
    while let Err(error) = write(context, job, &status).await {
        if backoff.failures() == 0 {
            tracing::warn!("cannot record the end of the Job {} yet: {error}", Key::of(job));
        }
        if context.stopping.run_until_cancelled(backoff.wait()).await.is_none() {
            return;
        }
    }
}

async fn write(context: &Context, job: &Job, status: &Value) -> kube::Result<()> {
    let api = Api::<Job>::namespaced(context.client.clone(), &job.namespace().unwrap_or_default());
    let patch = Patch::Merge(json!({"metadata": {"uid": job.uid()}, "status": status}));
    match api.patch_status(&job.name_any(), &PatchParams::default(), &patch).await {
        // The Job has been deleted, and a new Job may have its name.
        Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409) => Ok(()),
        result => result.map(drop),
    }
}
