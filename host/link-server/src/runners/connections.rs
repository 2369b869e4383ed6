//! Keeps a connection to each runner pod that has an address.

use std::{
    collections::HashSet, convert::Infallible, net::SocketAddr, panic::resume_unwind, sync::Arc, time::Duration,
};

use ebb_api::pod::Pod;
use ebb_kube::{Capabilities, Cluster, Key};
use ebb_link::{
    LinkTasks, MutualTls, Reconnect,
    runner::{Hello, address},
};
use tokio::{
    sync::watch,
    time::{MissedTickBehavior, interval},
};

use super::{
    authorities::{self, Authorities},
    namespace::Namespaces,
    session::RunnerSession,
};

/// No event tells of a change to the files with the authorities.
const AUTHORITIES_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, PartialEq, Eq, Hash)]
struct Target {
    pod: Key,
    pod_id: String,
    address: SocketAddr,
}

pub async fn run(cluster: &Cluster, namespaces: &Arc<Namespaces>, tls: &MutualTls) {
    let (mut changes, mut tasks) = (cluster.runner_pods.changes(), LinkTasks::default());
    let Capabilities { pods_share_address, runs_helpers, .. } = cluster.environment.capabilities;
    let (authorities, mut rereads) = (watch::Sender::default(), interval(AUTHORITIES_INTERVAL));
    rereads.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let target = |pod: &Arc<Pod>| {
            Some(Target { pod: Key::of(&**pod), pod_id: pod.id().into(), address: address(pod, pods_share_address)? })
        };
        let targets = HashSet::<_>::from_iter(cluster.runner_pods.all().iter().filter_map(target));
        // A runner in this process has them already.
        let needs_authorities = runs_helpers && !targets.is_empty();
        if needs_authorities && tasks.is_empty() {
            authorities::read_into(&authorities).await;
        }
        let run = |target| stay_linked(namespaces.clone(), tls.clone(), authorities.subscribe(), target);
        tasks.replace(|_| true, targets, run);
        tokio::select! {
            _ = changes.changed() => {}
            _ = rereads.tick(), if needs_authorities => authorities::read_into(&authorities).await,
            panic = tasks.panicked() => resume_unwind(panic),
        }
    }
}

async fn stay_linked(
    namespaces: Arc<Namespaces>,
    tls: MutualTls,
    authorities: watch::Receiver<Authorities>,
    Target { pod, pod_id, address }: Target,
) -> Infallible {
    let mut reconnect = Reconnect::new(Duration::from_millis(20), Duration::from_secs(1), Duration::from_secs(5));
    loop {
        let link = async {
            let channel = tls.link_to_runner(address, &pod.namespace, &Hello::Controller).await?;
            tracing::debug!("linked to the runner {pod}");
            RunnerSession::new(namespaces.clone(), pod.namespace.clone(), &pod_id)
                .serve(channel, authorities.clone())
                .await
        };
        // A pod has its address before its image is pulled, and after its runner has ended.
        let delay = reconnect.attempt(link, |error| tracing::info!("no link to the runner {pod}: {error}")).await;
        tokio::time::sleep(delay).await;
    }
}
