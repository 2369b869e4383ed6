//! The Serving reconcilers, and the start of each of the controller's loops as a task.
//!
//! Every replica watches the cluster, answers the webhook and accepts links. Only the holder of the lease writes.
//!
//! `triggers` says which change queues which task, and `reconciler` runs the tasks. Each kind has a module with a
//! function `reconcile`, which takes the time as an argument and reads no clock.

mod availability;
mod certificates;
mod children;
mod configuration;
mod context;
mod domain_mapping;
mod kingress;
mod leader;
mod loops;
mod metrics;
mod pod_secrets;
mod readiness_events;
mod reconciler;
mod refusal_events;
mod revision;
mod rollout_meters;
mod rollouts;
mod route;
mod runner;
mod service;
mod settings;
mod status_throttle;
#[cfg(test)]
mod testing;
mod triggers;
mod work_item;

use std::{sync::Arc, time::Duration};

use ebb_admission::Certificates;
pub use ebb_admission::Reviewer;
use ebb_kube::{Cluster, Environment, Tasks};
use ebb_link::Authority;
use ebb_plugins::Plugins;
use ebb_registry::LocalImages;
use ebb_sandbox::{CacheDir, Sandbox};
use ebb_telemetry::{Telemetry, metrics::Group};
use futures::future::OptionFuture;
use jiff::Timestamp;
use tokio::{net::TcpListener, task::spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::{context::Context, leader::Fence, loops::Loops};

pub struct Options {
    pub environment: Environment,
    pub mode: Mode,
    /// Finds the images that need no registry.
    pub local_images: Option<Arc<dyn LocalImages>>,
    /// Keeps compiled code from one start to the next.
    pub cache_dir: Option<CacheDir>,
    /// Keeps the components of the Plugins in use.
    pub plugin_dir: Option<CacheDir>,
    /// For proxies and pod helpers.
    pub link: TcpListener,
    /// Cancelled once this replica can answer.
    pub ready: CancellationToken,
    pub telemetry: Arc<Telemetry>,
}

/// How the API server reaches admission, and how the leader is chosen. Nothing outside this file knows the mode.
pub enum Mode {
    /// `name` identifies this replica in the leader election. The webhook answers for `drain_time` after a stop.
    Kubernetes { name: String, webhook: TcpListener, xds: TcpListener, drain_time: Duration },
    /// The only controller, beside an API server that calls the reviewer directly.
    Standalone { admit: Box<dyn FnOnce(Reviewer) + Send>, authority: Arc<Authority> },
}

/// Runs until `stop`, or until a loop dies.
pub async fn run(client: kube::Client, options: Options, stop: CancellationToken) -> anyhow::Result<()> {
    let Options { environment, mode, local_images, cache_dir, plugin_dir, link, ready, telemetry } = options;
    // The certificates, which every replica renews, are written with `client`. All else is the leader's to write.
    let fence = Fence::default();
    let cluster = match mode {
        Mode::Kubernetes { .. } => Cluster::new(&fence.guard(&client), environment),
        Mode::Standalone { .. } => Cluster::new(&client, environment),
    };
    let plugins = spawn_blocking({
        let cluster = cluster.clone();
        move || Plugins::new(cluster, Sandbox::new(cache_dir)?, plugin_dir)
    });
    let context = Context::new(cluster.clone(), plugins.await??, Timestamp::now());
    let (loops, reviewer) = (Loops::new(context.clone(), local_images), Reviewer::new(&cluster, &context.plugins));
    let metrics = loops.metrics.clone();
    telemetry.collect(Group::System, move |snapshot| metrics.collect(snapshot));

    let mut tasks = Tasks::default();
    let authority = match &mode {
        Mode::Kubernetes { .. } => Some(context.links.certificates.start(&client, &mut tasks, Timestamp::now)),
        Mode::Standalone { authority, .. } => {
            context.links.certificates.use_temporary(authority.clone()).map(|()| None)?
        }
    };
    let synced = futures::future::join3(
        cluster.start(&mut tasks),
        OptionFuture::from(authority),
        loops.settings.start(&mut tasks),
    );
    if tasks.supervise(stop.run_until_cancelled(synced)).await?.is_none() {
        return Ok(());
    }

    match mode {
        Mode::Kubernetes { name, webhook, xds, drain_time } => {
            loops.start(&mut tasks, link, Some(xds));
            let certificates = Certificates::start(&client, &mut tasks);
            let loaded = futures::future::join3(
                certificates.loaded(),
                context.plugins.wait_until_ready(&name),
                context.links.until_able_to_take_over(&name),
            );
            if tasks.supervise(stop.run_until_cancelled(loaded)).await?.is_none() {
                return Ok(());
            }
            tasks.spawn("the webhook", ebb_admission::serve(webhook, certificates, reviewer)?);
            ready.cancel();
            let election = leader::run_election(&client, &name, &fence, |lost| loops.lead(&stop, lost), &stop);
            let withdrawal = async {
                stop.cancelled().await;
                tokio::time::sleep(drain_time).await;
                Ok(())
            };
            tasks.run_until(futures::future::try_join(election, withdrawal)).await?.map(drop)
        }
        Mode::Standalone { admit, .. } => {
            loops.start(&mut tasks, link, None);
            admit(reviewer);
            ready.cancel();
            tasks.run_until(loops.lead(&stop, CancellationToken::new())).await?
        }
    }
}
