//! What all the pods of the node share.

use std::{io::ErrorKind, net::SocketAddr, path::Path, sync::Arc};

use anyhow::Context as _;
use ebb_api::autoscaling::PodAutoscaler;
use ebb_kube::Summaries;
use ebb_link::{Authority, standby::Order};
use kube::Client;
use tokio::{
    sync::{Semaphore, watch},
    task::spawn_blocking,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{
    data_dir::{DataDir, RUN},
    host_dir::HostDir,
    logs::LogStore,
    node::{
        components::ComponentStore,
        engine::{LazyEngine, MountTable},
        local_names::LocalNames,
        usage::NodeMeter,
    },
};

/// The most pods with containers that run at a time, as with a kubelet's default. Further pods wait.
const MAX_CONTAINER_PODS: usize = 110;

pub struct Options {
    pub client: Client,
    pub data_dir: Arc<DataDir>,
    pub logs: Arc<LogStore>,
    pub config_maps_changed: watch::Receiver<()>,
    pub secrets_changed: watch::Receiver<()>,
    pub cluster_domain: String,
    /// The proxy's listener for cluster-local names.
    pub proxy_address: SocketAddr,
    /// The controller's listener for pod helpers.
    pub link_address: SocketAddr,
    /// Signs the certificates for that listener.
    pub authority: Arc<Authority>,
}

pub struct Context {
    pub client: Client,
    pub logs: Arc<LogStore>,
    pub config_maps_changed: watch::Receiver<()>,
    pub secrets_changed: watch::Receiver<()>,
    pub link_address: SocketAddr,
    pub authority: Arc<Authority>,
    /// Holds each pod's directory. Its mode keeps the other users of the machine out of them all.
    pub run_dir: Arc<HostDir>,
    /// By revision, whether its pods are to stand by.
    pub orders: Arc<Summaries<PodAutoscaler, Option<Order>>>,
    pub local_names: LocalNames,
    pub components: ComponentStore,
    pub engine: LazyEngine,
    pub mount_table: MountTable,
    pub meter: Arc<NodeMeter>,
    pub container_pod_slots: Semaphore,
    pub pod_tasks: TaskTracker,
    pub stopping: CancellationToken,
}

fn order_of(autoscaler: &PodAutoscaler) -> Option<Order> {
    let status = autoscaler.status.as_ref()?;
    Order::of(status.desired_scale, status.standby.as_ref().map(|standby| &standby.since))
}

impl Context {
    pub fn new(options: Options) -> anyhow::Result<Self> {
        let data_dir = options.data_dir;
        // This fails if a container has left files of another user. The node removes those later.
        let _ = data_dir.remove_dir_all(RUN);
        let run_dir = data_dir.ensure_subdir(RUN, 0o700);
        let run_dir =
            Arc::new(run_dir.with_context(|| format!("cannot create {}", data_dir.path().join(RUN).display()))?);
        Ok(Self {
            client: options.client.clone(),
            logs: options.logs,
            config_maps_changed: options.config_maps_changed,
            secrets_changed: options.secrets_changed,
            link_address: options.link_address,
            authority: options.authority,
            orders: Arc::new(Summaries::new(order_of)),
            local_names: LocalNames::new(options.cluster_domain, options.proxy_address),
            engine: LazyEngine::new(data_dir.path(), run_dir.clone(), options.proxy_address),
            components: ComponentStore::new(options.client, data_dir),
            run_dir,
            mount_table: MountTable::default(),
            meter: Arc::default(),
            container_pod_slots: Semaphore::new(MAX_CONTAINER_PODS),
            pod_tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
        })
    }

    /// Also works if a container that ran as another user has left files that ebb's user may not remove.
    pub async fn remove_pod_dir(&self, name: &Path) {
        let removal = async {
            let (run_dir, owned_name) = (self.run_dir.clone(), name.to_owned());
            match spawn_blocking(move || run_dir.remove_dir_all(owned_name)).await? {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    self.engine.get().await?.clear_dir(&self.run_dir.resolve(name)?).await?;
                    Ok(self.run_dir.remove_dir(name)?)
                }
                result => anyhow::Ok(result?),
            }
        };
        if let Err(error) = removal.await {
            tracing::warn!("cannot remove {}: {error:#}", self.run_dir.path().join(name).display());
        }
    }
}
