//! Admission, the reconcilers and the scaling loop.
//!
//! Every replica watches the cluster, answers the webhook and takes links. Only the holder of the lease writes.

mod admission;
mod builds;
mod cluster;
mod events;
mod hub;
mod ingress;
mod leader;
mod link_key;
mod metrics;
mod objects;
mod observer;
mod plugins;
mod policies;
mod queue;
mod reconcile;
mod registry;
mod scaling;
mod settings;
mod succession;
mod write;

use std::{path::PathBuf, sync::Arc};

pub use admission::Reviewer;
use ebb_sandbox::Sandbox;
use ebb_telemetry::{Telemetry, metrics::Group};
pub use reconcile::probe_for_helper;
pub use registry::LocalImages;
use tokio::{net::TcpListener, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{
    admission::Certificates,
    builds::Adapters,
    cluster::Cluster,
    hub::Hub,
    ingress::{Classes, Ingresses},
    link_key::LinkKey,
    metrics::{ColdStarts, Meters},
    observer::Observer,
    plugins::Plugins,
    policies::Policies,
    reconcile::Reconciler,
    scaling::{Scaler, Warmups},
    settings::Settings,
};

pub struct Options {
    pub site: Site,
    pub company: Company,
    /// Keeps compiled code from one start to the next.
    pub cache_dir: Option<PathBuf>,
    /// Keeps the components of the Plugins in use.
    pub plugin_dir: Option<PathBuf>,
    /// For proxies and pod helpers.
    pub link: TcpListener,
    /// Cancelled once this replica can answer.
    pub ready: CancellationToken,
    pub telemetry: Arc<Telemetry>,
}

/// Who else runs.
pub enum Company {
    /// Other controllers may, and the proxies are pods. `name` is this replica's in the election.
    Replicas { name: String, webhook: TcpListener, xds: TcpListener },
    /// One proxy of this name, and an API that is given the reviewer to call.
    Alone { proxy: String, admit: Box<dyn FnOnce(Reviewer) + Send> },
}

/// What differs between installs and stays the same while one runs.
pub struct Site {
    /// Usually `cluster.local`.
    pub cluster_domain: String,
    /// The image with `/ebb-pod`, for new revisions.
    pub helper_image: String,
    pub local_images: Option<Arc<dyn LocalImages>>,
    /// For the Routes that `config-domain` has no domain for.
    pub default_domain: Option<String>,
    /// The port of plain public URLs.
    pub http_port: u16,
    /// `None` if nothing listens for HTTPS.
    pub https_port: Option<u16>,
    /// Whether this is `ebb up`, which has one user and no gateways.
    pub is_alone: bool,
}

impl Site {
    /// The full name of a core Service.
    fn service_host(&self, namespace: &str, name: &str) -> String {
        format!("{name}.{namespace}.svc.{}", self.cluster_domain)
    }
}

/// What every part of the controller reads.
struct Controller {
    site: Site,
    cluster: Arc<Cluster>,
    settings: Arc<Settings>,
    policies: Arc<Policies>,
    classes: Arc<Classes>,
    adapters: Arc<Adapters>,
    plugins: Arc<Plugins>,
    observer: Arc<Observer>,
    link_key: LinkKey,
    hub: Arc<Hub>,
    warmups: Warmups,
    meters: Meters,
}

/// Runs until `stop`.
pub async fn run(client: kube::Client, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let sandbox = Sandbox::new(options.cache_dir.as_deref())?;
    let classes = Arc::new(Classes::new(sandbox.clone())?);
    let (adapters, shared) = (Arc::new(Adapters::new(sandbox.clone())), sandbox.clone());
    let policies = Arc::new(spawn_blocking(|| Policies::new(shared)).await??);
    let sole_proxy = match &options.company {
        Company::Replicas { .. } => None,
        Company::Alone { proxy, .. } => Some(proxy.clone()),
    };
    let cluster = Arc::new(Cluster::new(client.clone(), sole_proxy));
    let (folder, reads_files) = (options.plugin_dir, options.site.is_alone);
    let controller = Arc::new(Controller {
        plugins: Plugins::new(
            cluster.clone(),
            sandbox.clone(),
            policies.clone(),
            classes.clone(),
            adapters.clone(),
            folder,
            reads_files,
        ),
        adapters,
        site: options.site,
        settings: Settings::new(policies.clone(), classes.clone()),
        classes,
        observer: Observer::new(client.clone()),
        hub: Hub::new(&cluster),
        link_key: LinkKey::default(),
        warmups: Warmups::default(),
        meters: Meters::default(),
        cluster,
        policies,
    });
    let Controller { cluster, link_key, hub, plugins, meters, settings, .. } = &*controller;
    let (measured, events) = (controller.clone(), events::tell_of_readiness(cluster));
    options.telemetry.collect(Group::System, move |snapshot| metrics::collect(&measured, &sandbox, snapshot));
    ColdStarts::follow(&controller);
    let (reconciler, scaler) = (Reconciler::new(&controller), Scaler::new(&controller));
    let ingresses = Ingresses::new(&controller);
    let reviewer = Reviewer::new(&controller);
    let tell = async || events.send(&client, || reconciler.has_backlog()).await;
    // The loops are boxed, because each caller up the stack would otherwise hold copies of them all.
    let write = async || {
        let (reconcile, scale, save) =
            (Box::pin(reconciler.run()), Box::pin(scaler.run()), Box::pin(settings.lead(cluster)));
        tokio::join!(reconcile, scale, save, Box::pin(tell()), meters.lead(), Box::pin(ingresses.lead())).0
    };
    let lead = async || tokio::join!(Box::pin(cluster.without_knative(&write)), Box::pin(plugins.lead())).0;
    let retire = async || scaler.save_all().await;

    let ready = options.ready;
    let serve = async {
        match options.company {
            Company::Replicas { name, webhook, xds } => {
                let certificates = Arc::new(Certificates::default());
                let serve = async {
                    tokio::join!(certificates.loaded(), plugins.warmed_up(&name));
                    ready.cancel();
                    let webhook = admission::serve(webhook, certificates.clone(), reviewer, &stop);
                    tokio::join!(webhook, leader::campaign(&client, &name, lead, retire, &stop)).0
                };
                tokio::select! {
                    result = serve => result,
                    () = certificates.keep(&client) => Ok(()),
                    () = ingresses.run(Some(xds)) => Ok(()),
                }
            }
            Company::Alone { admit, .. } => {
                admit(reviewer);
                ready.cancel();
                stop.run_until_cancelled(async { tokio::join!(lead(), ingresses.run(None)) }).await;
                retire().await;
                Ok(())
            }
        }
    };
    let work = async {
        tokio::join!(cluster.filled(), link_key.loaded(), settings.load(cluster));
        tokio::select! {
            () = Box::pin(plugins.run()) => Ok(()),
            result = Box::pin(serve) => result,
            () = hub.serve(options.link, link_key) => Ok(()),
        }
    };
    let unready = async {
        stop.cancelled().await;
        if ready.is_cancelled() {
            std::future::pending::<()>().await;
        }
    };
    let watch = async { tokio::join!(cluster.watch(), link_key.keep(&client), settings.watch(&client)) };
    tokio::select! {
        result = work => result,
        () = unready => Ok(()),
        _ = Box::pin(watch) => Ok(()),
    }
}
