//! Runs Deployments and Jobs on this machine: what the controller manager, the scheduler and a kubelet do on a cluster.
//!
//! Every pod has the address 127.0.0.1 and a port of its own, and none outlives the process.

mod components;
mod context;
mod deployments;
mod engine;
mod jobs;
mod local_names;
mod pinned_images;
mod pod;
mod pods;
mod revisions;
mod usage;

use std::{ffi::OsString, sync::Arc};

use ebb_api::keys;
use ebb_kube::{Cache, Kind, Summaries, Tasks, usage::UsageMeter};
use futures::future::BoxFuture;
use kube::runtime::watcher::Config;
use tokio_util::sync::CancellationToken;

use self::{context::Context, deployments::DeploymentController, pinned_images::PinnedImages, pods::Pods};
pub use self::{
    context::Options,
    engine::{run_cleanup, run_relay},
};

pub struct Node {
    context: Arc<Context>,
    pinned_images: Arc<PinnedImages>,
    /// The pod directories of an earlier run that only a container can remove.
    leftovers: Vec<OsString>,
}

impl Node {
    pub fn new(options: Options) -> anyhow::Result<Self> {
        let context = Arc::new(Context::new(options)?);
        Ok(Self { leftovers: context.run_dir.clear().unwrap_or_default(), pinned_images: Arc::default(), context })
    }

    pub fn usage_meter(&self) -> Arc<dyn UsageMeter> {
        self.context.meter.clone()
    }

    /// Runs until `stop`, and then stops every pod without a drain. Returns at once if one of its loops dies.
    pub async fn run(&self, stop: CancellationToken) -> anyhow::Result<()> {
        let (context, mut tasks) = (&self.context, Tasks::default());
        let pods = Arc::new(Pods::new(context.clone()));
        let (deployments, jobs) = (Arc::default(), Arc::default());
        // Subscribers come before the watches, so that they see the first objects.
        jobs::subscribe(&jobs, context.clone(), pods.clone());
        let controller = DeploymentController::new(context.clone(), Arc::clone(&deployments), pods.clone());
        tasks.spawn("the node's Deployment controller", controller.run());
        tasks.spawn("the node's watch of revisions", revisions::follow(context.clone(), self.pinned_images.clone()));
        self.keep_pinned_images(&mut tasks);
        self.watch(&mut tasks, deployments);
        self.summarize(&mut tasks, context.orders.clone(), Config::default());
        self.watch(&mut tasks, jobs);
        self.watch(&mut tasks, pods.cache.clone());
        self.summarize(&mut tasks, context.local_names.services.clone(), Config::default().labels(keys::ROUTE));

        let work = async {
            // A failure to prune costs only disk space, and the next start tries again.
            let _ = tokio::join!(self.remove_leftovers(), context.components.prune(), stop.cancelled());
        };
        tasks.run_until(stop.run_until_cancelled(work)).await?;
        context.stopping.cancel();
        context.pod_tasks.close();
        context.pod_tasks.wait().await;
        context.engine.close().await;
        Ok(())
    }

    fn watch<K: Kind>(&self, tasks: &mut Tasks, cache: Arc<Cache<K>>) {
        let (name, client) = (format!("the node's watch of {}", K::plural(&())), self.context.client.clone());
        tasks.spawn(name, async move { cache.watch(&client, Config::default()).await });
    }

    fn summarize<K: Kind, V>(&self, tasks: &mut Tasks, summaries: Arc<Summaries<K, V>>, selection: Config)
    where
        V: Clone + PartialEq + Send + Sync + 'static,
    {
        let (name, client) = (format!("the node's watch of {}", K::plural(&())), self.context.client.clone());
        tasks.spawn(name, async move { summaries.watch(&client, selection).await });
    }

    fn keep_pinned_images(&self, tasks: &mut Tasks) {
        let (context, pinned) = (self.context.clone(), self.pinned_images.clone());
        tasks.spawn(
            "the node's tags of pinned images",
            async move { pinned.run(&context.engine, &context.client).await },
        );
    }

    async fn remove_leftovers(&self) {
        // Connecting removes the containers that an earlier run left. There may be no engine.
        let _ = self.context.engine.get().await;
        for name in &self.leftovers {
            self.context.remove_pod_dir(name.as_ref()).await;
        }
    }
}

impl ebb_registry::LocalImages for Node {
    fn resolve<'a>(&'a self, image: &'a str, is_wasm: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>> {
        Box::pin(async move {
            match is_wasm {
                true => self.context.components.pin(image).await,
                false => self.pinned_images.pin(&self.context.engine, image).await,
            }
        })
    }
}
