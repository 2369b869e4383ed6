//! Runs a pod of a namespace's shared runner, inside this process.

use std::{net::Ipv4Addr, sync::Arc, time::SystemTime};

use anyhow::Context;
use ebb_api::{keys, wasm::runner::CONTAINER};
use ebb_link::{MutualTls, Principal, ROOT_LIFE, runner::Assignment};
use ebb_runner::{SharedOptions, SharedRunner};
use futures::FutureExt;
use tokio::time::timeout;

use crate::{
    logs::Log,
    node::pod::{launch::SETUP_BACKOFF, local_pod::LocalPod, status::SetupError},
};

/// Runs until the pod is deleted and drained, or the node stops.
pub async fn run_shared_runner(pod: LocalPod) {
    let log = pod.node.logs.start_shared_run(&pod.key, CONTAINER);
    if let Some(runner) = pod.terminating.run_until_cancelled(start_with_retries(&pod, &log)).await {
        pod.status.started(CONTAINER);
        pod.status.set_ready(false).await;
        if pod.terminating.run_until_cancelled(runner.ready()).await.is_some() {
            pod.status.set_ready(true).await;
        }
        pod.terminating.cancelled().await;
        // When the node stops, the proxy has already drained.
        pod.node.stopping.run_until_cancelled(timeout(pod.template.grace_period(), runner.drain())).await;
    }
    log.end();
    pod.remove_dir().await;
    pod.finish_deletion().await;
}

async fn start_with_retries(pod: &LocalPod, log: &Arc<Log>) -> SharedRunner {
    let mut backoff = SETUP_BACKOFF;
    loop {
        match start(pod, log.clone()).await {
            Ok(runner) => return runner,
            Err(error) => {
                pod.status.waiting(SetupError::of(pod.template.containers()[0], "RunContainerError")(error)).await;
            }
        }
        backoff.wait().await;
    }
}

async fn start(pod: &LocalPod, log: Arc<Log>) -> anyhow::Result<SharedRunner> {
    let credentials = pod.node.authority.issue(Principal::Runner(&pod.key.namespace), SystemTime::now(), ROOT_LIFE)?;
    let (for_fetch, for_names) = (pod.node.clone(), pod.node.clone());
    let fetch = move |assignment: Arc<Assignment>| {
        let node = for_fetch.clone();
        async move {
            let keyring = async { Ok(ebb_runner::keyring(&assignment)) };
            node.components.fetch(&assignment.settings.image, keyring).await
        }
        .boxed()
    };
    let options = SharedOptions {
        runtime: pod.node.components.runtime().await?.clone(),
        tls: MutualTls::new(&credentials)?,
        state_directory: pod.node.run_dir.path().join(pod.uid()),
        // The controller starts and ends with the runner, so secret variables need never reach this disk.
        saves_assignments: false,
        log: Arc::new(move |line| log.write(line)),
        fetch: Arc::new(fetch),
        resolver: Arc::new(move |host| for_names.local_names.resolve(host)),
    };
    let listener = ebb_net::listen((Ipv4Addr::LOCALHOST, 0).into()).context("cannot open a port")?;
    pod.status.set_port(keys::HOST_PORT, listener.local_addr()?.port()).await;
    Ok(SharedRunner::start(listener, options))
}
