//! The controller's loops, and which of them run in every replica and which only in the leader.

use std::sync::Arc;

use ebb_autoscaler::Autoscaler;
use ebb_ingress::Ingresses;
use ebb_kube::{Tasks, events::Events, knative};
use ebb_registry::LocalImages;
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    context::Context, metrics::Metrics, readiness_events, reconciler::Reconciler, refusal_events, settings::Settings,
};

pub struct Loops {
    context: Arc<Context>,
    pub settings: Arc<Settings>,
    pub metrics: Arc<Metrics>,
    reconciler: Reconciler,
    autoscaler: Autoscaler,
    ingresses: Ingresses,
    readiness_events: Arc<Events>,
    refusal_events: Arc<Events>,
}

impl Loops {
    /// Subscribes each loop to the caches, so call this before the watches start.
    pub fn new(context: Arc<Context>, local_images: Option<Arc<dyn LocalImages>>) -> Arc<Self> {
        let ingress = ebb_ingress::Context {
            cluster: context.cluster.clone(),
            links: context.links.clone(),
            plugins: context.plugins.clone(),
            reconciles: context.reconciles.clone(),
        };
        Arc::new(Self {
            settings: Settings::new(&context.cluster, &context.plugins),
            metrics: Arc::new(Metrics::new(&context)),
            reconciler: Reconciler::new(&context, local_images, Timestamp::now),
            autoscaler: Autoscaler::new(&context.scaling),
            ingresses: Ingresses::new(&Arc::new(ingress)),
            readiness_events: readiness_events::record(&context.cluster),
            refusal_events: refusal_events::record(&context),
            context,
        })
    }

    /// The loops of every replica. The caches must have their first lists, and the config maps must be in force:
    /// until then, no plugin needs a signature.
    pub fn start(self: &Arc<Self>, tasks: &mut Tasks, link: TcpListener, xds: Option<TcpListener>) {
        self.spawn(tasks, "the loop that loads Plugins", |this| async move { this.context.plugins.run().await });
        self.spawn(tasks, "the link server", |this| async move { this.context.links.serve(link).await });
        self.spawn(tasks, "the ingress loop", |this| async move { this.ingresses.run(xds).await });
    }

    /// Runs the leader's loops until `stop`, or until the lease is `lost`. No loop outlives this call.
    pub async fn lead(self: &Arc<Self>, stop: &CancellationToken, lost: CancellationToken) -> anyhow::Result<()> {
        let (knative_pods, mut tasks) = (&self.context.cluster.knative_pods, Tasks::default());
        // Returns false if the term ends first.
        let until_knative_running_is = async |expected| {
            let waiting = stop.run_until_cancelled(knative::until_running_is(knative_pods, expected));
            lost.run_until_cancelled(waiting).await.flatten().is_some()
        };
        self.spawn(
            &mut tasks,
            "the loop that reports on Plugins",
            |this| async move { this.context.plugins.lead().await },
        );
        let write = async {
            loop {
                if knative::is_running(knative_pods) {
                    tracing::error!("not reconciling while Knative runs; `ebb doctor` names its pods");
                }
                if !until_knative_running_is(false).await {
                    return anyhow::Ok(());
                }
                self.metrics.set_leading(true);
                self.start_writing().run_until(until_knative_running_is(true)).await?;
                self.metrics.set_leading(false);
            }
        };
        tasks.run_until(write).await??;
        lost.run_until_cancelled(self.autoscaler.save_all()).await;
        self.autoscaler.reset();
        self.context.rollout_meters.clear();
        Ok(())
    }

    fn start_writing(self: &Arc<Self>) -> Tasks {
        let mut all = Tasks::default();
        let tasks = &mut all;
        self.autoscaler.reset();
        self.context.rollout_meters.clear();
        self.context.links.runners.reset();
        self.spawn(tasks, "the loop that links to runners", |this| async move {
            let links = &this.context.links;
            links.runners.connect(&links.certificates.tls).await;
        });
        self.spawn(tasks, "the reconcile loop", |this| async move { this.reconciler.run().await });
        self.spawn(tasks, "the scaling loop", |this| async move { this.autoscaler.run().await });
        self.spawn(tasks, "the ingress loop's leadership", |this| async move { this.ingresses.lead().await });
        self.spawn(tasks, "the loop that saves the config maps", |this| async move { this.settings.save().await });
        tasks.spawn("the loop that keeps ebb available", crate::availability::run(self.context.cluster.clone()));
        self.spawn(tasks, "the loop that writes Events", |this| async move {
            let (client, has_backlog) = (&this.context.cluster.client, || this.reconciler.has_backlog());
            tokio::join!(
                this.readiness_events.send(client, has_backlog),
                this.refusal_events.send(client, has_backlog)
            );
        });
        all
    }

    fn spawn<F>(self: &Arc<Self>, tasks: &mut Tasks, name: &str, run: impl FnOnce(Arc<Self>) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        tasks.spawn(name, run(self.clone()));
    }
}

#[cfg(test)]
mod tests {
    use ebb_testing::settle;

    use super::*;
    use crate::testing::{Fixture, object, service};

    #[tokio::test(start_paused = true)]
    async fn leader_reconciles_only_while_knative_does_not_run_and_the_lease_is_held() {
        let Fixture { api, context, registry, tasks: _tasks, .. } = Fixture::new().await;
        let cluster = context.cluster.clone();
        let set_knative_phase = |phase: &str| {
            let pod = api.put(object("v1", "Pod", "knative").set("status.phase", phase));
            cluster.knative_pods.insert(serde_json::from_value(pod).unwrap());
        };
        let reconciles = async |name: &str| {
            settle().await;
            api.put(service().named(name));
            settle().await;
            !api.get("Configuration", name).is_null()
        };
        let (loops, lost) = (Loops::new(context, Some(registry)), CancellationToken::new());
        set_knative_phase("Running");
        settle().await;
        let term = tokio::spawn({
            let lost = lost.clone();
            async move { loops.lead(&CancellationToken::new(), lost).await }
        });

        assert!(!reconciles("first").await);
        set_knative_phase("Succeeded");
        assert!(reconciles("second").await);
        assert!(!api.get("Configuration", "first").is_null());
        set_knative_phase("Running");
        assert!(!reconciles("third").await);
        set_knative_phase("Succeeded");
        assert!(reconciles("fourth").await);
        lost.cancel();
        term.await.unwrap().unwrap();
        assert!(!reconciles("fifth").await);
    }
}
