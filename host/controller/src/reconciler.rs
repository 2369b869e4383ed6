//! The reconcile loop: takes tasks from the queue, and calls the reconciler of each task's kind.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc};

use ebb_api::status::Condition;
use ebb_kube::{
    dynamic::Subscription,
    failures::Failures,
    queue::{Outcome, Queue},
};
use ebb_registry::{LocalImages, Resolver};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    configuration,
    context::{Context, Pass},
    domain_mapping,
    revision::{self, digests::DigestLookups},
    route, service,
    status_throttle::{MAX_STATUS_DELAY, StatusThrottle},
    task::Task,
    triggers,
};

/// How many objects are reconciled at once.
const WORKERS: usize = 8;

pub struct Reconciler {
    context: Arc<Context>,
    clock: fn() -> Timestamp,
    queue: Arc<Queue<Task>>,
    digests: DigestLookups,
    /// From each task's last pass. Holding them keeps their watches running.
    subscriptions: Mutex<HashMap<Task, Subscription>>,
    /// Since when each task has been deferring its status.
    deferred_since: Mutex<HashMap<Task, Instant>>,
    failures: Failures<Task>,
}

impl Reconciler {
    pub fn new(context: &Arc<Context>, local_images: Option<Arc<dyn LocalImages>>, clock: fn() -> Timestamp) -> Self {
        let queue = Arc::new(Queue::default());
        triggers::subscribe(context, &queue);
        let digests = DigestLookups::new(Resolver::new(context.cluster.client.clone(), local_images), queue.clone());
        let (subscriptions, deferred_since, failures) = Default::default();
        Self { context: context.clone(), clock, queue, digests, subscriptions, deferred_since, failures }
    }

    /// For as long as this replica leads.
    pub async fn run(&self) {
        let resync = triggers::resync(&self.context, &self.queue);
        self.queue.run(WORKERS, resync, |task| async move { self.reconcile(&task, self.has_backlog()).await }).await;
    }

    pub fn has_backlog(&self) -> bool {
        self.queue.has_backlog()
    }

    pub async fn reconcile(&self, task: &Task, has_backlog: bool) -> Outcome {
        let context = &*self.context;
        let attempt = context.reconciles.begin(task.kind_and_key().0);
        let is_overdue = self.deferred_since.lock().get(task).is_some_and(|since| since.elapsed() >= MAX_STATUS_DELAY);
        let pass = Pass {
            context,
            now: (self.clock)(),
            subscription: context.cluster.informers.subscribe(&self.queue, task.clone()),
            throttle: StatusThrottle::new(has_backlog && !is_overdue),
        };
        let outcome = match task {
            Task::Service(key) => Box::pin(service::reconcile(&pass, key)).await,
            Task::Configuration(key) => Box::pin(configuration::reconcile(&pass, key)).await,
            Task::Revision(key) => Box::pin(revision::reconcile(&pass, &self.digests, key)).await,
            Task::Route(key) => Box::pin(route::reconcile(&pass, key)).await,
            Task::DomainMapping(key) => Box::pin(domain_mapping::reconcile(&pass, key)).await,
        };
        if pass.throttle.has_deferred() {
            self.deferred_since.lock().entry(task.clone()).or_insert_with(Instant::now);
            self.queue.add_background(task.clone());
        } else {
            self.deferred_since.lock().remove(task);
        }
        match pass.subscription.is_empty() {
            true => self.subscriptions.lock().remove(task),
            false => self.subscriptions.lock().insert(task.clone(), pass.subscription),
        };
        if let Some(condition) = self.failures.record(task, &outcome) {
            Box::pin(self.report_failure(task, condition)).await;
        }
        attempt.end(outcome)
    }

    async fn report_failure(&self, task: &Task, condition: Condition) {
        let cluster = &self.context.cluster;
        match task {
            Task::Service(key) => cluster.services.report_failure(key, condition).await,
            Task::Configuration(key) => cluster.configurations.report_failure(key, condition).await,
            Task::Revision(key) => cluster.revisions.report_failure(key, condition).await,
            Task::Route(key) => cluster.routes.report_failure(key, condition).await,
            Task::DomainMapping(key) => cluster.mappings.report_failure(key, condition).await,
        }
    }
}
