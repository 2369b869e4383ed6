//! Runs Deployments and Jobs on this machine: what the controller manager, the scheduler and a kubelet do on a cluster.
//!
//! Every pod has the address 127.0.0.1 and a port of its own, and none outlives the process.

mod components;
mod engine;
mod jobs;
mod logs;
mod names;
mod pod;
mod pods;
mod replicas;
mod scratch;

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use bytes::Bytes;
use ebb_api::{keys, pod::Pod};
use ebb_kube::{Cache, Key};
pub use engine::{run_eraser, run_relay};
use futures::{future::BoxFuture, stream::BoxStream};
use k8s_openapi::api::{apps::v1::Deployment, batch::v1::Job, core::v1::Service};
use kube::{Client, ResourceExt, api::LogParams, runtime::watcher::Config};
use tokio::sync::{Semaphore, watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{components::Components, engine::Engines, logs::Logs, pods::Departures};

/// Of pods with containers: a kubelet's default. Further ones wait.
const MAX_CONTAINER_PODS: usize = 110;

pub struct Options {
    /// Absolute.
    pub data_dir: PathBuf,
    pub cluster_domain: String,
    /// The proxy's listener for cluster-local names.
    pub internal_listener: SocketAddr,
    /// The controller's listener for helpers.
    pub link: SocketAddr,
}

pub struct Node {
    client: Client,
    options: Options,
    deployments: Cache<Deployment>,
    jobs: Cache<Job>,
    /// Indexed by owner.
    pods: Cache<Pod>,
    departures: Arc<Departures>,
    /// One for each cluster-local name.
    services: Cache<Service>,
    names_changed: watch::Sender<()>,
    components: Components,
    engines: Engines,
    room: Semaphore,
    logs: Logs,
    workers: TaskTracker,
    stopping: CancellationToken,
}

impl Node {
    pub fn new(client: Client, options: Options) -> Arc<Self> {
        let owner = |pod: &Pod| pod.owner_references().iter().map(|owner| Key::of(pod).sibling(&owner.name)).collect();
        let (services, names_changed) = (Cache::default(), watch::Sender::default());
        let changed = names_changed.clone();
        services.subscribe(move |_, _| changed.send_replace(()));
        let pods = Cache::indexed(owner);
        Arc::new(Self {
            client,
            deployments: Cache::default(),
            jobs: Cache::default(),
            departures: Departures::of(&pods),
            pods,
            services,
            names_changed,
            components: Components::new(&options.data_dir),
            engines: Engines::new(&options),
            room: Semaphore::new(MAX_CONTAINER_PODS),
            logs: Logs::default(),
            workers: TaskTracker::new(),
            stopping: CancellationToken::new(),
            options,
        })
    }

    /// Runs until `stop`, and then stops every pod without a drain.
    pub async fn run(self: &Arc<Self>, stop: CancellationToken) -> anyhow::Result<()> {
        let leftovers = scratch::prepare(&self.options.data_dir)?;
        let tidy = async {
            // Connecting removes the containers that an earlier run left.
            let _ = self.engines.get().await;
            for folder in &leftovers {
                self.discard(folder).await;
            }
        };
        jobs::attend(self);
        let work = async {
            tokio::join!(
                replicas::keep(self),
                self.deployments.watch(&self.client, Config::default()),
                self.jobs.watch(&self.client, Config::default()),
                self.pods.watch(&self.client, Config::default()),
                self.services.watch(&self.client, Config::default().labels(keys::ROUTE)),
                tidy,
                self.components.prune(&self.client),
            )
        };
        stop.run_until_cancelled(work).await;
        self.stopping.cancel();
        self.workers.close();
        self.workers.wait().await;
        self.engines.close().await;
        Ok(())
    }
}

impl ebb_registry::LocalImages for Node {
    fn resolve<'a>(&'a self, image: &'a str, is_wasm: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>> {
        Box::pin(async move {
            match is_wasm {
                true => self.components.pin(image).await,
                false => self.engines.get().await?.image_id(image).await,
            }
        })
    }
}

impl ebb_apiserver::Logs for Node {
    fn read(&self, namespace: &str, pod: &str, choice: &LogParams) -> Result<BoxStream<'static, Bytes>, String> {
        self.logs.read(&Key::new(namespace, pod), choice)
    }
}
