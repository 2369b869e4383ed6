//! Connects the parts of the scaling loop, and runs them while this replica leads.

use std::{sync::Arc, time::Duration};

use ebb_kube::{
    Key,
    failures::Failures,
    queue::{Queue, ReconcileResult},
};
use ebb_sandbox::World;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::{
    batches::{Batches, Schedule},
    caller::PolicyCaller,
    clock::Clock,
    context::Context,
    limiter::CallLimiter,
    queries::QueryPoller,
    reservations::Reservations,
    scaler::Scaler,
    shadows::Shadows,
    status_writer::StatusWriter,
    store::Store,
    triggers,
    usage::Usages,
};

/// How many revisions are scaled at once.
const WORKERS: usize = 16;

/// How long a new leader waits for its policies to load, before `kpa` decides in their place.
const POLICY_LOAD_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Autoscaler {
    context: Arc<Context>,
    scaler: Scaler,
    shadows: Shadows,
}

impl Autoscaler {
    /// Subscribes to the caches, so it must come before their watches start.
    pub fn new(context: &Arc<Context>) -> Self {
        Self::with_clock(context, Arc::new(Timestamp::now))
    }

    pub(crate) fn with_clock(context: &Arc<Context>, clock: Clock) -> Self {
        let (cluster, calls) = (&context.cluster, &context.plugins.calls);
        let (queue, shadow_queue) = (&context.warmups.queue, Arc::<Queue<Key>>::default());
        triggers::subscribe(context, queue);

        let poller = QueryPoller::new(cluster.client.clone(), queue.clone());
        let reservations = Reservations::new(cluster.clone(), queue.clone());
        let usages = Usages::new(context.clone(), queue.clone(), clock.clone());
        let caller = Arc::new(PolicyCaller { context: context.clone(), poller, reservations, usages });
        let (store, status_writer) = (Store::new(cluster.clone(), clock.clone()), StatusWriter::new(cluster.clone()));
        let limiter = CallLimiter::new(calls.clone(), queue.clone());
        let batches = Arc::new(Batches {
            caller: caller.clone(),
            limiter: limiter.clone(),
            store: store.clone(),
            queue: queue.clone(),
            clock: clock.clone(),
            schedule: Schedule::default(),
        });
        let shadows = Shadows {
            caller: caller.clone(),
            limiter: CallLimiter::new(calls.clone(), shadow_queue.clone()),
            store: store.clone(),
            status_writer: status_writer.clone(),
            clock: clock.clone(),
        };
        let scaler = Scaler { caller, limiter, store, status_writer, batches, shadow_queue, clock };
        Self { context: context.clone(), scaler, shadows }
    }

    /// Forgets the last term as leader, since another leader may have decided since. Call it before [`Self::run`],
    /// and when a term has ended, so that the proxies measure no responses for this replica.
    pub fn reset(&self) {
        self.scaler.store.clear();
        self.scaler.caller.reservations.clear();
        self.scaler.caller.usages.clear();
        self.context.warmups.clear();
    }

    /// Runs until dropped. If one of its loops returns or panics, so does this, and the caller must treat that as fatal.
    pub async fn run(&self) {
        let Self { context, scaler, shadows } = self;
        let _ = timeout(POLICY_LOAD_TIMEOUT, context.plugins.wait_until_loaded(World::Autoscaler)).await;
        let (queue, failures) = (&context.warmups.queue, &Failures::default());
        let scale = |key| async move { self.scale(&key, failures).await };
        let compare = |key| async move { Box::pin(shadows.compare(&key)).await };
        // In this order, the Events and the other queues are open before the first revision is scaled.
        let stopped = tokio::select! {
            biased;
            () = scaler.status_writer.send_events() => "writes Events",
            () = scaler.shadow_queue.run(WORKERS, async {}, compare) => "calls shadow policies",
            () = scaler.caller.reservations.run() => "resizes pods in standby",
            () = scaler.batches.run() => "calls policies in batches",
            () = scaler.store.run() => "saves the policies' states",
            () = scaler.caller.poller.run() => "polls metric queries",
            () = scaler.caller.usages.run() => "measures pods",
            () = queue.run(WORKERS, triggers::queue_all(context, queue), scale) => "scales revisions",
        };
        tracing::error!("the loop that {stopped} has stopped");
    }

    /// Stores every policy's latest state, for a leader that stops in good order.
    pub async fn save_all(&self) {
        self.scaler.store.save_all().await;
    }

    /// Also counts the attempt, and reports an error that lasts in the status.
    async fn scale(&self, key: &Key, failures: &Failures<Key>) -> ReconcileResult {
        let attempt = self.context.reconciles.begin("PodAutoscaler");
        let outcome = Box::pin(self.scaler.scale(key)).await;
        if let Some(condition) = failures.record(key, &outcome) {
            Box::pin(self.context.cluster.autoscalers.report_failure(key, condition)).await;
        }
        attempt.end(outcome)
    }
}
