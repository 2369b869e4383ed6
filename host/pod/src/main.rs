//! The helper in each app pod. It probes the app, announces the pod, puts the app in standby, and holds its shutdown until
//! its requests are done. Requests pass through it only for TLS, or to reach an app that listens on loopback.

mod announce;
mod app;
mod drain;
mod kubelet;
mod launchers;
mod locator;
mod relay;
mod sleeper;
mod state;

use std::sync::Arc;

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use crate::{app::App, state::Pod};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let pod = Arc::new(Pod::from_environment()?);
    let mut terminate = signal(SignalKind::terminate())?;
    let listen =
        |port| ebb_net::listen((pod.address, port).into()).with_context(|| format!("cannot listen on port {port}"));

    let (app, mut loops) = (App::new(pod.clone()), JoinSet::new());
    loops.spawn(kubelet::serve(listen(pod.settings.own_port)?, app.clone()));
    for &(port, target) in &pod.settings.tls_relays {
        loops.spawn(relay::serve(listen(port)?, (pod.address, target).into(), true, pod.clone()));
    }
    if let Some(standby) = &pod.settings.standby {
        // The pod may share its process namespace, and this process has a key in its variables.
        #[cfg(target_os = "linux")]
        rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
        let (socket, containers) = (launchers::listen(&standby.socket)?, standby.containers.clone());
        loops.spawn(launchers::serve(socket, containers, pod.launchers.clone(), pod.standby.clone()));
        loops.spawn(pod.standby.clone().serve(listen(standby.port)?, pod.tls.clone()));
        loops.spawn(sleeper::run(app.clone(), standby.clone()));
    }
    loops.spawn(app::run_probes(app));
    loops.spawn(announce::run(pod.clone()));
    tokio::select! {
        () = async { terminate.recv().await; drain::run(&pod).await } => {}
        Some(Err(error)) = loops.join_next() => anyhow::bail!("a loop has stopped: {error}"),
    }
    // Exits without waiting for the runtime, which may be stuck in a DNS lookup.
    std::process::exit(0)
}
