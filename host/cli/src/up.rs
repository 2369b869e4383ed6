//! `ebb up`: the embedded API, the controller, the proxy and a node in one process.

use std::{
    io::{self, ErrorKind, Write},
    net::{IpAddr, Ipv4Addr, SocketAddr},
    path::PathBuf,
    sync::Arc,
    time::Duration,
};

use anyhow::anyhow;
use ebb_api::{
    SYSTEM_NAMESPACE,
    config::{MAPS, SAVED_SECRET, Saved},
};
use ebb_apiserver::{Admission, Server};
use ebb_client::manifests::{self, Manifest};
use ebb_controller::{Mode, Reviewer};
use ebb_kube::{Capabilities, Environment, authorizer::AllowAll};
use ebb_node::Node;
use ebb_proxy::Place;
use ebb_telemetry::{Role, Telemetry};
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client,
    api::{ObjectMeta, PostParams},
    core::{
        DynamicObject,
        admission::{AdmissionRequest, AdmissionResponse},
    },
};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{admin, process};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
const CLUSTER_DOMAIN: &str = "cluster.local";
const PROXY: &str = "local";

#[derive(clap::Args)]
#[command(after_help = "Example:\n  ebb up -f examples/hello.yaml\n  curl http://hello.default.localhost:8080")]
pub struct Options {
    /// Manifests to apply once it runs: a file, or a directory of them.
    #[arg(short = 'f', long = "filename", value_name = "FILE|DIR")]
    files: Vec<PathBuf>,
    /// Holds everything that is stored, and the kubeconfig [default: ebb in your user's data directory]
    #[arg(long, value_name = "DIR", env = "EBB_DATA_DIR")]
    data_dir: Option<PathBuf>,
    /// The port at which Services answer; 0 takes a free one.
    #[arg(long, value_name = "N", default_value_t = 8080)]
    port: u16,
    /// The port at which Services that have a certificate answer HTTPS [default: none]
    #[arg(long, value_name = "N")]
    tls_port: Option<u16>,
    /// The address at which Services answer; 0.0.0.0 opens them to the network.
    #[arg(long, value_name = "IP", default_value_t = LOOPBACK)]
    address: IpAddr,
    /// The port of the API, which is always on loopback; 0 takes a free one.
    #[arg(long, value_name = "N", default_value_t = 0)]
    api_port: u16,
    /// The port of /metrics, which is always on loopback; 0 takes a free one [default: none]
    #[arg(long, value_name = "N")]
    metrics_port: Option<u16>,
}

/// Each is cancelled once the part before it has ended, so that whatever a request needs outlasts it.
#[derive(Default)]
struct Stops {
    proxy: CancellationToken,
    node: CancellationToken,
    controller: CancellationToken,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let interrupted = process::stop_signal()?;
    let manifests = manifests::read(&options.files)?;
    let data_dir = std::path::absolute(options.data_dir.map_or_else(ebb_client::default_data_dir, Ok)?)?;
    let server = Server::open(&data_dir)?;
    let public = listen_as_asked((options.address, options.port).into(), "--port")?;
    let secure =
        options.tls_port.map(|port| listen_as_asked((options.address, port).into(), "--tls-port")).transpose()?;
    let https_port = secure.as_ref().map(TcpListener::local_addr).transpose()?.map(|address| address.port());
    let api = listen_as_asked((LOOPBACK, options.api_port).into(), "--api-port")?;
    let metrics =
        options.metrics_port.map(|port| listen_as_asked((LOOPBACK, port).into(), "--metrics-port")).transpose()?;
    let (internal, link) = (ebb_net::listen((LOOPBACK, 0).into())?, ebb_net::listen((LOOPBACK, 0).into())?);
    let (address, link_address) = (public.local_addr()?, link.local_addr()?);
    create_config_maps(server.client()).await?;

    let node = ebb_node::Options {
        data_dir: data_dir.clone(),
        cluster_domain: CLUSTER_DOMAIN.into(),
        internal_listener: internal.local_addr()?,
        link: link_address,
    };
    let node = Node::new(server.client(), node);
    server.log_with(node.clone());
    // A full disk is no reason to leave the Services down.
    let api_address = api.local_addr()?;
    if let Err(error) = server.write_kubeconfig(api_address) {
        tracing::warn!("{error:#}; kubectl and ebb's commands will not work until there is room for it");
        tokio::spawn(retry_kubeconfig(server.clone(), api_address));
    }

    let (stops, admitting, serving) = (Stops::default(), CancellationToken::new(), CancellationToken::new());
    let telemetry = Telemetry::start(server.client(), process::identity(Role::Standalone, None));
    let metrics_address = metrics.as_ref().map(TcpListener::local_addr).transpose()?;
    if let Some(listener) = metrics {
        admin::serve(listener, serving.clone(), telemetry.clone());
    }
    let admitter = server.clone();
    let controller = ebb_controller::Options {
        environment: Environment {
            cluster_domain: CLUSTER_DOMAIN.into(),
            // The node does the helper's job, and never looks for this.
            helper_image: "ebb".into(),

            default_domain: Some("localhost".into()),
            http_port: address.port(),
            https_port,
            capabilities: Capabilities {
                authorizer: Arc::new(AllowAll),
                has_hpas: false,
                forced_ingress_class: Some(ebb_api::ingress::EBB_CLASS),
                creates_domain_claims: true,
                reads_local_files: true,
                static_proxies: vec![PROXY.into()],
            },
        },
        local_images: Some(node.clone()),
        mode: Mode::Standalone { admit: Box::new(move |reviewer| admitter.admit_with(Arc::new(Admitter(reviewer)))) },
        plugin_dir: Some(data_dir.join("plugins")),
        cache_dir: Some(data_dir.join("cache")),
        link,
        ready: admitting.clone(),
        telemetry: telemetry.clone(),
    };
    let proxy = ebb_proxy::Options {
        name: PROXY.into(),
        place: Place::Machine { controller: link_address },
        public,
        secure: secure.zip(https_port),
        internal,
        ready: serving.clone(),
        telemetry: telemetry.clone(),
    };

    let controller = ebb_controller::run(server.client(), controller, stops.controller.clone());
    // The proxy and the node have tasks of their own, so that a cold start does not wait for the reconcilers.
    let proxy = async {
        let _next = stops.node.drop_guard_ref();
        // By then the key of the link exists.
        stops.proxy.run_until_cancelled(admitting.cancelled()).await;
        tokio::spawn(ebb_proxy::run(server.client(), proxy, stops.proxy.clone())).await?
    };
    let node = async {
        let _next = stops.controller.drop_guard_ref();
        let stop = stops.node.clone();
        tokio::spawn(async move { node.run(stop).await }).await?
    };
    let mut outcome = Ok(());
    let attend = async {
        let _next = stops.proxy.drop_guard_ref();
        let work = async {
            serving.cancelled().await;
            let kubeconfig = data_dir.join("kubeconfig").display().to_string().replace('\'', r"'\''");
            say(format_args!("ebb is up at {address}. For kubectl: export KUBECONFIG='{kubeconfig}'"));
            metrics_address.inspect(|address| say(format_args!("Metrics are at http://{address}/metrics")));
            apply_and_narrate(&server, &manifests).await
        };
        outcome = interrupted.run_until_cancelled(work).await.unwrap_or(Ok(()));
        Ok(())
    };
    tokio::select! {
        result = async { tokio::try_join!(controller, proxy, node, attend) } => drop(result?),
        never = server.serve(api) => match never {},
        result = second_signal(&interrupted) => result?,
    }
    if let Err(error) = server.flush() {
        tracing::warn!("{error:#}; the next start works out the latest statuses again");
    }
    telemetry.finish().await;
    outcome
}

async fn retry_kubeconfig(server: Server, address: SocketAddr) {
    while server.write_kubeconfig(address).is_err() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

async fn apply_and_narrate(server: &Server, manifests: &[Manifest]) -> anyhow::Result<()> {
    ebb_client::apply_all(&server.user_client(), manifests).await?;
    ebb_client::narrate(server.client()).await;
    Ok(())
}

async fn second_signal(first: &CancellationToken) -> anyhow::Result<()> {
    first.cancelled().await;
    say("Stopping once the requests are done and the containers have ended. Ctrl-C again stops at once.");
    // A parent may pass on a signal that its whole group has been sent.
    tokio::time::sleep(Duration::from_millis(200)).await;
    process::stop_signal()?.cancelled().await;
    Err(anyhow!("stopped without draining; the next start removes leftover containers"))
}

/// A server outlives whatever was reading its output.
fn say(line: impl std::fmt::Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

fn listen_as_asked(address: SocketAddr, flag: &str) -> anyhow::Result<TcpListener> {
    ebb_net::listen(address).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => anyhow!("{address} is taken; stop what listens there, or choose another {flag}"),
        ErrorKind::PermissionDenied => anyhow!("this user may not listen on {address}; choose a {flag} above 1023"),
        _ => anyhow!("cannot listen on {address}: {error}"),
    })
}

/// They exist so that `kubectl patch` and `kubectl edit` work as on a cluster. A deleted one gets its values back.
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

struct Admitter(Reviewer);

impl Admission for Admitter {
    fn for_request(&self) -> Arc<dyn Admission> {
        Arc::new(Self(self.0.for_request()))
    }

    fn call_plugins(&self) -> BoxFuture<'_, bool> {
        Box::pin(self.0.call_plugins())
    }

    fn mutate(&self, request: &AdmissionRequest<DynamicObject>) -> AdmissionResponse {
        self.0.mutate(request)
    }

    fn validate(&self, request: &AdmissionRequest<DynamicObject>) -> AdmissionResponse {
        self.0.validate(request)
    }
}
