//! The helper in each app pod. It probes the app, announces the pod, and holds the app's shutdown until its
//! requests are done. Requests pass through it only for TLS, or to reach an app that listens on loopback.

mod announce;
mod app;
mod drain;
mod kubelet;
mod locator;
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
    let listen =
        |port| ebb_net::listen((pod.address, port).into()).with_context(|| format!("cannot listen on port {port}"));

    let mut loops = JoinSet::new();
    loops.spawn(kubelet::serve(listen(pod.settings.own_port)?, pod.clone()));
    for &(port, target) in &pod.settings.tls_relays {
        loops.spawn(relay::serve(listen(port)?, (pod.address, target).into(), true, pod.clone()));
    }
    loops.spawn(app::run_probes(pod.clone()));
    loops.spawn(announce::run(pod.clone()));
    tokio::select! {
        () = async { terminate.recv().await; drain::run(&pod).await } => {}
        Some(Err(error)) = loops.join_next() => anyhow::bail!("a loop has stopped: {error}"),
    }
    // Exits without waiting for the runtime, which may be stuck in a DNS lookup.
    std::process::exit(0)
}
