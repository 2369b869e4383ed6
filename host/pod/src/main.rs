//! The helper in each app pod, off the request path. It probes the app, announces the pod, and holds the app's
//! shutdown until its requests are done.

mod announce;
mod app;
mod drain;
mod kubelet;
mod relay;
mod state;

use std::sync::Arc;

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::state::Pod;

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let pod = Arc::new(Pod::from_environment()?);
    let mut terminate = signal(SignalKind::terminate())?;
    let address = (pod.address, pod.settings.own_port);
    let listener = ebb_net::listen(address.into()).with_context(|| format!("cannot listen on port {}", address.1))?;

    let mut loops = JoinSet::new();
    loops.spawn(kubelet::serve(listener, pod.clone()));
    loops.spawn(app::run_probes(pod.clone()));
    loops.spawn(announce::run(pod.clone()));
    tokio::select! {
        () = async { terminate.recv().await; drain::run(&pod).await } => {}
        Some(Err(error)) = loops.join_next() => anyhow::bail!("a loop has stopped: {error}"),
    }
    // Exits without waiting for the runtime, which may be stuck in a DNS lookup.
    std::process::exit(0)
}
