//! Runs each Job's one pod, once.

mod limits;
mod status;

use std::{
    collections::{HashMap, hash_map::Entry},
    future::pending,
    sync::{Arc, Weak},
    time::Duration,
};

use ebb_kube::Key;
use k8s_openapi::api::batch::v1::{Job, JobSpec};
use kube::ResourceExt;
use parking_lot::Mutex;
use status::Failure;
use tokio_util::sync::CancellationToken;

use crate::{
    Node,
    pod::{DEADLINE_EXCEEDED, Fault, Template, Worker},
};

const UNSUPPORTED: &str = "Unsupported";

/// Must come before the watch, to see its first objects.
pub fn attend(node: &Arc<Node>) {
    // By uid, the Jobs that this process has taken up: cancelled when the spec changes.
    let taken = Mutex::new(HashMap::<Option<String>, CancellationToken>::new());
    let weak: Weak<Node> = Arc::downgrade(node);
    node.jobs.subscribe(move |old, new| {
        let mut taken = taken.lock();
        if let Some(old) = old.filter(|old| new.is_none_or(|new| new.uid() != old.uid())) {
            taken.remove(&old.uid());
        }
        let Some((job, node)) = new.zip(weak.upgrade()) else { return };
        match taken.entry(job.uid()) {
            Entry::Occupied(changed) if old.is_some_and(|old| old.spec != job.spec) => changed.get().cancel(),
            Entry::Vacant(entry) if !status::has_finished(job) && job.metadata.deletion_timestamp.is_none() => {
                let changed = entry.insert(CancellationToken::new()).clone();
                node.workers.spawn(run(node.clone(), job.clone(), changed));
            }
            _ => {}
        }
    });
}

async fn run(node: Arc<Node>, job: Job, changed: CancellationToken) {
    let spec = job.spec.clone().unwrap_or_default();
    let worker = match create_pod(&node, &job, &spec).await {
        Ok(worker) => worker,
        Err(failure) => {
            tracing::warn!("the Job {} cannot run: {}", Key::of(&job), failure.message);
            return status::refuse(&node, &job, failure).await;
        }
    };
    status::start(&node, &job).await;
    let cutoff = async {
        tokio::select! {
            biased;
            () = after(spec.active_deadline_seconds) => Fault::JobOverdue,
            () = after(spec.template.spec.as_ref().and_then(|pod| pod.active_deadline_seconds)) => Fault::PodOverdue,
            () = changed.cancelled() => Fault::Changed,
        }
    };
    match worker.run_once(cutoff).await {
        // The next start runs it afresh.
        Err(Fault::Deleted) if node.stopping.is_cancelled() => {}
        outcome => status::finish(&node, &job, outcome.err().map(explain)).await,
    }
    worker.linger().await;
}

async fn create_pod(node: &Arc<Node>, job: &Job, spec: &JobSpec) -> Result<Worker, Failure> {
    let pod = limits::check(spec).map_err(|message| Failure { reason: UNSUPPORTED, message })?;
    let mut metadata = spec.template.metadata.clone().unwrap_or_default();
    for (label, value) in [("job-name", job.name_any()), ("controller-uid", job.uid().unwrap_or_default())] {
        let both = [label.into(), format!("batch.kubernetes.io/{label}")].map(|key| (key, value.clone()));
        metadata.labels.get_or_insert_default().extend(both);
    }
    let created = node.create_pod(job, metadata, Arc::new(Template::of_job(pod))).await;
    created.map_err(|error| {
        let message = match error.downcast_ref() {
            Some(kube::Error::Api(status)) => status.message.clone(),
            _ => format!("{error:#}"),
        };
        Failure { reason: "FailedCreate", message }
    })
}

async fn after(seconds: Option<i64>) {
    match seconds {
        Some(seconds) => tokio::time::sleep(Duration::from_secs(seconds.try_into().unwrap_or(0))).await,
        None => pending().await,
    }
}

/// In Kubernetes' words, where it has any.
fn explain(fault: Fault) -> Failure {
    let (reason, message) = match fault {
        Fault::JobOverdue => (DEADLINE_EXCEEDED, "Job was active longer than specified deadline"),
        Fault::Changed => (UNSUPPORTED, "`ebb up` cannot change the spec of a Job that runs; create a new one"),
        Fault::Container | Fault::PodOverdue | Fault::Deleted => {
            ("BackoffLimitExceeded", "Job has reached the specified backoff limit")
        }
    };
    Failure { reason, message: message.into() }
}
