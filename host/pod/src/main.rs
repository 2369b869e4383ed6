//! The helper in each app pod, off the request path. It probes the app, announces the pod, and holds the app's
//! shutdown until its requests are done.

mod announce;
mod drain;
mod kubelet;
mod readiness;
mod relay;

use std::{env, net::IpAddr, sync::Arc};

use anyhow::Context;
use ebb_link::helper::{ADDRESS_VARIABLE, NAME_VARIABLE, SETTINGS_VARIABLE, Settings};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::watch,
};

struct Pod {
    settings: Settings,
    name: String,
    address: IpAddr,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    startup: Startup,
    ready: bool,
    /// Whether any request can have been sent here.
    was_ready: bool,
    stopping: bool,
    drained: bool,
    hooks_answered: usize,
}

/// The result of the startup probe. The kubelet stops asking for it once it is told that the probe has passed, so a
/// further question means that the app's container has restarted.
#[derive(Clone, Copy, Default, PartialEq)]
enum Startup {
    #[default]
    Pending,
    Passed,
    Told,
}

impl Pod {
    fn from_environment() -> anyhow::Result<Self> {
        let variable = |name| env::var(name).with_context(|| format!("{name} is not set; ebb's controller sets it"));
        Ok(Self {
            settings: serde_json::from_str(&variable(SETTINGS_VARIABLE)?).context(SETTINGS_VARIABLE)?,
            name: variable(NAME_VARIABLE)?,
            address: variable(ADDRESS_VARIABLE)?.parse().context(ADDRESS_VARIABLE)?,
            state: watch::Sender::default(),
        })
    }

    async fn until(&self, condition: impl FnMut(&State) -> bool) {
        // The sender is in `self`, so the channel cannot close.
        let _ = self.state.subscribe().wait_for(condition).await;
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let pod = Arc::new(Pod::from_environment()?);
    let mut terminate = signal(SignalKind::terminate())?;
    let address = (pod.address, pod.settings.own_port);
    let listener = ebb_net::listen(address.into()).with_context(|| format!("cannot listen on port {}", address.1))?;

    tokio::spawn(kubelet::serve(listener, pod.clone()));
    tokio::spawn(readiness::follow(pod.clone()));
    tokio::spawn(announce::run(pod.clone()));
    terminate.recv().await;
    drain::run(&pod).await;
    // Without waiting for the runtime, which may be stuck in a DNS lookup.
    std::process::exit(0)
}
