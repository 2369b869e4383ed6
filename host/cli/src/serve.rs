//! Runs the controller or the proxy in a pod.

use std::{
    env, fs, io,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use anyhow::Context;
use axum::{Router, http::StatusCode, routing::get};
use ebb_controller::Site;
use kube::Client;
use tokio::{
    net::{TcpListener, TcpSocket},
    runtime::Builder,
    signal::unix::{SignalKind, signal},
};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::{EnvFilter, filter::LevelFilter};

const ADMIN_PORT: u16 = 9090;

/// The kernel caps this at `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;

pub fn controller(
    helper_image: String,
    policy_dir: Option<PathBuf>,
    cluster_domain: Option<String>,
) -> anyhow::Result<()> {
    let detected = || domain_in(&fs::read_to_string("/etc/resolv.conf").ok()?);
    let cluster_domain = cluster_domain.or_else(detected).unwrap_or_else(|| "cluster.local".into());
    run(async |client, ready, stop| {
        let options = ebb_controller::Options {
            site: Site { cluster_domain, helper_image, local_images: None },
            name: pod_variable("EBB_POD_NAME")?,
            policy_dir,
            webhook: listen(8443)?,
            link: listen(ebb_link::PORT)?,
            ready,
        };
        ebb_controller::run(client, options, stop).await
    })
}

pub fn proxy() -> anyhow::Result<()> {
    run(async |client, ready, stop| {
        // Each request in flight takes two descriptors, and the soft limit is often 1024.
        rlimit::increase_nofile_limit(u64::MAX).context("cannot raise the limit on open files")?;
        let options = ebb_proxy::Options {
            name: pod_variable("EBB_POD_NAME")?,
            link_port: ebb_link::PORT,
            public: listen(8080)?,
            internal: listen(8081)?,
            peer: listen(8082)?,
            ready,
        };
        ebb_proxy::run(client, options, stop).await
    })
}

/// The component is given a token to cancel when it is ready, and one that tells it to stop.
fn run(
    component: impl AsyncFnOnce(Client, CancellationToken, CancellationToken) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let filter = EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).with_env_var("EBB_LOG");
    tracing_subscriber::fmt().with_env_filter(filter.from_env().context("EBB_LOG")?).with_writer(io::stderr).init();
    ebb_controller::crypto();

    let runtime = Builder::new_multi_thread().enable_all().max_blocking_threads(32).build()?;
    let result = runtime.block_on(async {
        let stop = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signals, stop) = (signal(kind)?, stop.clone());
            tokio::spawn(async move {
                signals.recv().await;
                tracing::info!("stopping");
                stop.cancel();
            });
        }
        let ready = CancellationToken::new();
        tokio::spawn(axum::serve(listen(ADMIN_PORT)?, probes(ready.clone())).into_future());
        component(Client::try_default().await.context("cannot find the Kubernetes API")?, ready, stop).await
    });
    runtime.shutdown_background();
    result
}

fn probes(ready: CancellationToken) -> Router {
    let status = move || ready.is_cancelled().then_some(()).ok_or(StatusCode::SERVICE_UNAVAILABLE);
    Router::new().route("/ready", get(move || std::future::ready(status()))).route("/alive", get(async || ()))
}

fn pod_variable(name: &str) -> anyhow::Result<String> {
    env::var(name)
        .with_context(|| format!("{name} is not set; this command is for the pods that `ebb manifests` makes"))
}

/// Listens on every address, of both families if the pod's first is IPv6.
fn listen(port: u16) -> anyhow::Result<TcpListener> {
    let own: IpAddr = pod_variable("EBB_POD_IP")?.parse().context("EBB_POD_IP")?;
    let address = SocketAddr::new(if own.is_ipv6() { [0_u8; 16].into() } else { [0; 4].into() }, port);
    let open = || {
        let socket = if own.is_ipv6() { TcpSocket::new_v6() } else { TcpSocket::new_v4() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(BACKLOG)
    };
    open().with_context(|| format!("cannot listen on {address}"))
}

/// The kubelet gives each pod the search domain `svc.DOMAIN`.
fn domain_in(resolver: &str) -> Option<String> {
    let mut searched = resolver.lines().filter_map(|line| line.strip_prefix("search")).flat_map(str::split_whitespace);
    searched.find_map(|name| name.strip_prefix("svc.")).map(|domain| domain.trim_end_matches('.').into())
}
