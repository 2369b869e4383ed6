//! The reconcile loop: takes items from the queue, and calls the reconciler of each item's kind.

#[cfg(test)]
mod tests;

use std::{collections::HashMap, sync::Arc, time::Duration};

use ebb_api::status::Condition;
use ebb_kube::{
    dynamic::Subscription,
    failures::Failures,
    queue::{Queue, ReconcileResult, soonest},
};
use ebb_registry::{LocalImages, Resolver};
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    configuration,
    context::{Context, Reconciliation},
    domain_mapping,
    revision::{self, digests::DigestLookups, wasm::RevisionSources},
    route, runner, service,
    status_throttle::{Deferral, StatusThrottle},
    triggers,
    work_item::WorkItem,
};

/// How many objects are reconciled at once.
const WORKERS: usize = 8;

pub struct Reconciler {
    context: Arc<Context>,
    clock: fn() -> Timestamp,
    queue: Arc<Queue<WorkItem>>,
    digests: DigestLookups,
    sources: RevisionSources,
    /// From each item's last reconciliation. Holding them keeps their watches running.
    subscriptions: Mutex<HashMap<WorkItem, Subscription>>,
    /// Since when each item has been deferring its status.
    deferred_since: Mutex<HashMap<WorkItem, Instant>>,
    failures: Failures<WorkItem>,
}

impl Reconciler {
    pub fn new(context: &Arc<Context>, local_images: Option<Arc<dyn LocalImages>>, clock: fn() -> Timestamp) -> Self {
        let queue = Arc::new(Queue::default());
        triggers::subscribe(context, &queue);
        let resolver = Resolver::new(context.cluster.client.clone(), local_images);
        let nodes_can_pin = context.cluster.environment.capabilities.reports_image_digests;
        let digests = DigestLookups::new(resolver, nodes_can_pin, queue.clone());
        let sources = RevisionSources::new(context.cluster.client.clone(), queue.clone());
        let (subscriptions, deferred_since, failures) = Default::default();
        Self { context: context.clone(), clock, queue, digests, sources, subscriptions, deferred_since, failures }
    }

    /// For as long as this replica leads.
    pub async fn run(&self) {
        let resync = triggers::resync(&self.context, &self.queue);
        let deferral = || if self.has_backlog() { Deferral::All } else { Deferral::NewObjects };
        self.queue.run(WORKERS, resync, |item| async move { self.reconcile(&item, deferral()).await }).await;
    }

    pub fn has_backlog(&self) -> bool {
        self.queue.has_backlog()
    }

    pub async fn reconcile(&self, item: &WorkItem, deferral: Deferral) -> ReconcileResult {
        let context = &*self.context;
        let attempt = context.reconciles.begin(item.kind_and_key().0);
        let deferred_for = self.deferred_since.lock().get(item).map_or(Duration::ZERO, Instant::elapsed);
        let delay_left = deferral.max_delay().saturating_sub(deferred_for);
        let pass = Reconciliation {
            context,
            now: (self.clock)(),
            subscription: context.cluster.informers.subscribe(&self.queue, item.clone()),
            throttle: StatusThrottle::new(if delay_left.is_zero() { Deferral::Nothing } else { deferral }),
        };
        let mut outcome = match item {
            WorkItem::Service(key) => Box::pin(service::reconcile(&pass, key)).await,
            WorkItem::Configuration(key) => Box::pin(configuration::reconcile(&pass, key)).await,
            WorkItem::Revision(key) => Box::pin(revision::reconcile(&pass, &self.digests, &self.sources, key)).await,
            WorkItem::Route(key) => Box::pin(route::reconcile(&pass, key)).await,
            WorkItem::DomainMapping(key) => Box::pin(domain_mapping::reconcile(&pass, key)).await,
            WorkItem::Runner(key) => Box::pin(runner::reconcile(&pass, key)).await,
        };
        if let WorkItem::Revision(key) = item {
            context.links.runners.reconciled(key);
        }
        if pass.throttle.has_deferred() {
            self.deferred_since.lock().entry(item.clone()).or_insert_with(Instant::now);
            match deferral {
                // A backlog may end at any time.
                Deferral::All => self.queue.add_background(item.clone()),
                _ => outcome = outcome.map(|requeue| soonest([requeue, Some(delay_left)])),
            }
        } else {
            self.deferred_since.lock().remove(item);
        }
        match pass.subscription.is_empty() {
            true => self.subscriptions.lock().remove(item),
            false => self.subscriptions.lock().insert(item.clone(), pass.subscription),
        };
        if let Some(condition) = self.failures.record(item, &outcome) {
            Box::pin(self.report_failure(item, condition)).await;
        }
        attempt.end(outcome)
    }

    async fn report_failure(&self, item: &WorkItem, condition: Condition) {
        let cluster = &self.context.cluster;
        match item {
            WorkItem::Service(key) => cluster.services.report_failure(key, condition).await,
            WorkItem::Configuration(key) => cluster.configurations.report_failure(key, condition).await,
            WorkItem::Revision(key) => cluster.revisions.report_failure(key, condition).await,
            WorkItem::Route(key) => cluster.routes.report_failure(key, condition).await,
            WorkItem::DomainMapping(key) => cluster.mappings.report_failure(key, condition).await,
            WorkItem::Runner(key) => runner::report_failure(&self.context, key, condition),
        }
    }
}
