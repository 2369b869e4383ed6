//! Runs each Job's one pod, once.

mod status;
#[cfg(test)]
mod tests;
mod validation;

use std::{
    collections::{HashMap, hash_map::Entry},
    future::pending,
    sync::Arc,
    time::Duration,
};

use ebb_kube::{Cache, Key};
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use kube::ResourceExt;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use self::status::Failure;
use crate::node::{
    context::Context,
    pod::{self, DEADLINE_EXCEEDED, FailureCause, LocalPod, Template},
    pods::Pods,
};

const UNSUPPORTED: &str = "Unsupported";

/// Starts a task for each Job that appears in the cache.
pub fn subscribe(jobs: &Cache<Job>, context: Arc<Context>, pods: Arc<Pods>) {
    // By uid, the Jobs that this process has started, each with the token to cancel when its spec changes.
    let started = Mutex::new(HashMap::<Option<String>, CancellationToken>::new());
    jobs.subscribe(move |old, new| {
        let mut started = started.lock();
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.uid() != old.uid())) {
            started.remove(&old.uid());
        }
        let Some(job) = new else { return };
        match started.entry(job.uid()) {
            Entry::Occupied(spec_changed) if old.is_some_and(|old| old.spec != job.spec) => spec_changed.get().cancel(),
            Entry::Vacant(entry) if !status::has_finished(job) && job.metadata.deletion_timestamp.is_none() => {
                let spec_changed = entry.insert(CancellationToken::new()).clone();
                context.pod_tasks.spawn(run(context.clone(), pods.clone(), job.clone(), spec_changed));
            }
            _ => {}
        }
    });
}

async fn run(context: Arc<Context>, pods: Arc<Pods>, job: Job, spec_changed: CancellationToken) {
    let spec = job.spec.clone().unwrap_or_default();
    let pod = match create_pod(&pods, &job, &spec).await {
        Ok(pod) => pod,
        Err(failure) => {
            tracing::warn!("the Job {} cannot run: {}", Key::of(&job), failure.message);
            return status::reject(&context, &job, failure).await;
        }
    };
    status::start(&context, &job).await;
    let pod_deadline = pod.template.spec.active_deadline_seconds;
    let abort = async {
        tokio::select! {
            biased;
            () = deadline(spec.active_deadline_seconds) => FailureCause::JobDeadline,
            () = deadline(pod_deadline) => FailureCause::PodDeadline,
            () = spec_changed.cancelled() => FailureCause::SpecChanged,
        }
    };
    match pod::run_to_completion(&pod, abort).await {
        // The next start of ebb runs the Job again.
        Err(FailureCause::Deleted) if context.stopping.is_cancelled() => {}
        result => status::finish(&context, &job, result.err().map(job_failure)).await,
    }
    pod::keep_until_deleted(pod).await;
}

async fn create_pod(pods: &Pods, job: &Job, spec: &JobSpec) -> Result<LocalPod, Failure> {
    let pod = validation::validate(spec).map_err(|message| Failure { reason: UNSUPPORTED, message })?;
    let mut metadata = spec.template.metadata.clone().unwrap_or_default();
    for (label, value) in [("job-name", job.name_any()), ("controller-uid", job.uid().unwrap_or_default())] {
        let both = [label.into(), format!("batch.kubernetes.io/{label}")].map(|key| (key, value.clone()));
        metadata.labels.get_or_insert_default().extend(both);
    }
    let created = pods.create(job, metadata, Arc::new(Template::of_job(pod))).await;
    created.map_err(|error| {
        let message = match error.downcast_ref() {
            Some(kube::Error::Api(status)) => status.message.clone(),
            _ => format!("{error:#}"),
        };
        Failure { reason: "FailedCreate", message }
    })
}

async fn deadline(seconds: Option<i64>) {
    match seconds {
        Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds.try_into().unwrap_or(0))).await,
        None => pending().await,
    }
}

/// Uses Kubernetes' reasons and messages wherever it has any.
fn job_failure(cause: FailureCause) -> Failure {
    let (reason, message) = match cause {
        FailureCause::JobDeadline => (DEADLINE_EXCEEDED, "Job was active longer than specified deadline"),
        FailureCause::SpecChanged => {
            (UNSUPPORTED, "`ebb up` cannot change the spec of a Job that runs; create a new one")
        }
        FailureCause::Container | FailureCause::PodDeadline | FailureCause::Deleted => {
            ("BackoffLimitExceeded", "Job has reached the specified backoff limit")
        }
    };
    Failure { reason, message: message.into() }
}
