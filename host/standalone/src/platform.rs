//! Starts the API server, the controller, the proxy and the node, and stops them in order.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use ebb_api::{
    SYSTEM_NAMESPACE,
    config::{MAPS, SAVED_SECRET, Saved},
    unsupported::Platform,
};
use ebb_controller::Mode;
use ebb_kube::{Capabilities, Environment, Tasks, authorizer::AllowAll};
use ebb_link::{Authority, MutualTls, Principal, ROOT_LIFE};
use ebb_net::Backoff;
use ebb_telemetry::Telemetry;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
};
use tokio::net::TcpListener;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use crate::{
    apiserver::ApiServer,
    data_dir::{CACHE, PLUGINS},
    node::{self, Node},
};

const CLUSTER_DOMAIN: &str = "cluster.local";
const PROXY_NAME: &str = "local";

/// Nothing reports that a disk has room again, so the write is retried.
const KUBECONFIG_BACKOFF: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));

pub struct Options {
    /// Where Services answer HTTP.
    pub http: TcpListener,
    pub https: Option<TcpListener>,
    /// For kubectl and ebb's commands.
    pub api: TcpListener,
    /// Cancelled once Services can answer.
    pub ready: CancellationToken,
    pub telemetry: Arc<Telemetry>,
}

/// Runs until `stop`, or until one of its tasks dies.
///
/// The proxy stops first, then the node, then the controller and last the API server, so that whatever a request needs
/// is there until the request has ended.
pub async fn run(server: &ApiServer, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let Options { http, https, api, ready, telemetry } = options;
    let listen_on_loopback = || ebb_net::listen((Ipv4Addr::LOCALHOST, 0).into());
    let (internal, link) = (listen_on_loopback()?, listen_on_loopback()?);
    let link_address = link.local_addr()?;
    let https_port = https.as_ref().map(TcpListener::local_addr).transpose()?.map(|address| address.port());
    create_config_maps(server.client()).await?;
    let _kubeconfig_retry = write_kubeconfig(server, api.local_addr()?);

    // Other users of the machine can reach the link's port too.
    let authority = Arc::new(Authority::generate(SystemTime::now())?);
    let proxy_tls = MutualTls::new(&authority.issue(Principal::Proxy, SystemTime::now(), ROOT_LIFE)?)?;

    let node = Arc::new(Node::new(node::Options {
        client: server.client(),
        data_dir: server.data_dir().clone(),
        logs: server.logs().clone(),
        config_maps_changed: server.changed("configmaps"),
        secrets_changed: server.changed("secrets"),
        cluster_domain: CLUSTER_DOMAIN.into(),
        proxy_address: internal.local_addr()?,
        link_address,
        authority: authority.clone(),
    })?);
    let (controller_ready, admitting_server) = (CancellationToken::new(), server.clone());
    let controller = ebb_controller::Options {
        environment: environment(&node, http.local_addr()?.port(), https_port),
        local_images: Some(node.clone()),
        mode: Mode::Standalone {
            admit: Box::new(move |reviewer| admitting_server.set_reviewer(reviewer.on(Platform::Standalone))),
            authority,
        },
        plugin_dir: Some(server.data_dir().cache_dir(PLUGINS)),
        cache_dir: Some(server.data_dir().cache_dir(CACHE)),
        link,
        ready: controller_ready.clone(),
        telemetry: telemetry.clone(),
    };
    let proxy = ebb_proxy::Options {
        name: PROXY_NAME.into(),
        mode: ebb_proxy::Mode::Standalone { controller: link_address, tls: proxy_tls },
        public: http,
        secure: https.zip(https_port),
        internal,
        internal_secure: None,
        ready,
        telemetry,
    };

    let mut tasks = Tasks::default();
    server.start(&mut tasks, api);
    let [stop_node, stop_controller] = [(); 2].map(|()| CancellationToken::new());
    let client = server.client();
    let controller = run_task("the controller", &stop_controller, |stop| ebb_controller::run(client, controller, stop));
    let node = async {
        run_task("the node", &stop_node, |stop| async move { node.run(stop).await }).await?;
        stop_controller.cancel();
        Ok(())
    };
    let proxy = async {
        // Once the proxy is ready, commands may write, and the API needs the controller's reviewer for that.
        stop.run_until_cancelled(controller_ready.cancelled()).await;
        run_task("the proxy", &stop, |stop| ebb_proxy::run(server.client(), proxy, stop)).await?;
        stop_node.cancel();
        Ok(())
    };
    tasks.run_until(futures::future::try_join3(controller, node, proxy)).await??;
    if let Err(error) = server.flush() {
        tracing::warn!("{error:#}; the next start works out the latest statuses again");
    }
    Ok(())
}

/// Runs a part of the platform as a task, so that it cannot stall the others. Ending before `stop` is an error.
async fn run_task<F: Future<Output = anyhow::Result<()>> + Send + 'static>(
    name: &str,
    stop: &CancellationToken,
    run: impl FnOnce(CancellationToken) -> F,
) -> anyhow::Result<()> {
    let task = AbortOnDropHandle::new(tokio::spawn(run(stop.clone())));
    task.await.with_context(|| format!("{name} has stopped"))??;
    ensure!(stop.is_cancelled(), "{name} has stopped");
    Ok(())
}

fn environment(node: &Node, http_port: u16, https_port: Option<u16>) -> Environment {
    Environment {
        cluster_domain: CLUSTER_DOMAIN.into(),
        // The node does the helper's job, and never pulls this image.
        helper_image: "ebb".into(),
        default_domain: Some("localhost".into()),
        http_port,
        https_port,
        capabilities: Capabilities {
            authorizer: Arc::new(AllowAll),
            usage_meter: node.usage_meter(),
            has_hpas: false,
            runs_helpers: false,
            pods_share_address: true,
            isolates_pods: false,
            reports_image_digests: false,
            reserves_resources: false,
            has_own_deployments: false,
            forced_ingress_class: Some(ebb_api::ingress::EBB_CLASS),
            creates_domain_claims: true,
            reads_local_files: true,
            static_proxies: vec![PROXY_NAME.into()],
        },
    }
}

/// A full disk is no reason to leave the Services down, so after a failure this returns a task that keeps trying.
fn write_kubeconfig(server: &ApiServer, address: SocketAddr) -> Option<AbortOnDropHandle<()>> {
    let error = server.write_kubeconfig(address).err()?;
    tracing::warn!("{error:#}; kubectl and ebb's commands will not work until there is room for it");
    let (server, mut backoff) = (server.clone(), KUBECONFIG_BACKOFF);
    Some(AbortOnDropHandle::new(tokio::spawn(async move {
        while server.write_kubeconfig(address).is_err() {
            backoff.wait().await;
        }
    })))
}

/// Creates ebb's ConfigMaps, so that `kubectl patch` and `kubectl edit` work as on a cluster. A ConfigMap that was
/// deleted gets its saved values back.
async fn create_config_maps(client: Client) -> anyhow::Result<()> {
    let saved = Saved::read(Api::namespaced(client.clone(), SYSTEM_NAMESPACE).get_opt(SAVED_SECRET).await?.as_ref());
    let maps = Api::<ConfigMap>::namespaced(client, SYSTEM_NAMESPACE);
    for name in MAPS {
        if maps.get_opt(name).await?.is_none() {
            let metadata = ObjectMeta { name: Some(name.into()), ..ObjectMeta::default() };
            let data = saved.entries(name).cloned();
            maps.create(&PostParams::default(), &ConfigMap { metadata, data, ..ConfigMap::default() }).await?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    #[tokio::test]
    async fn a_part_that_ends_early_is_an_error_with_its_cause() {
        let stop = CancellationToken::new();
        let message = |result: anyhow::Result<()>| format!("{:#}", result.unwrap_err());
        assert_eq!(message(run_task("the node", &stop, |_| async { Ok(()) }).await), "the node has stopped");
        assert_eq!(message(run_task("the node", &stop, |_| async { Err(anyhow!("no disk")) }).await), "no disk");
        let panicked = message(run_task("the node", &stop, |_| async { panic!("a bug") }).await);
        assert!(panicked.starts_with("the node has stopped") && panicked.contains("a bug"), "{panicked}");
        stop.cancel();
        run_task("the node", &stop, |_| async { Ok(()) }).await.unwrap();
    }
}
