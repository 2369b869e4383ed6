//! Probes the pod's app: first with its startup probe, then with its readiness probe, and when the kubelet asks.

use std::{io, sync::Arc};

use anyhow::Context;
use ebb_launcher::Action;
use ebb_link::helper::{KubeletProbe, Probe, ProbeKind};
use ebb_pod::{
    probe,
    readiness::{Failure, ProbeTarget, Prober, Stage, with_timeout},
    standby::Phase,
};
use tokio::{
    sync::{Mutex, watch},
    time::Instant,
};

use crate::{
    locator::{LOOPBACK, Locator},
    state::{Pod, Startup},
};

pub struct App {
    pub pod: Arc<Pod>,
    /// When the app last started, as far as the helper knows.
    pub started: watch::Sender<Instant>,
    locator: Mutex<Locator>,
}

pub async fn run_probes(app: Arc<App>) {
    let (pod, mut prober) = (&app.pod, Prober::new(&*app));
    loop {
        if let Some(startup) = &pod.settings.startup {
            pod.state.send_modify(|state| state.startup = Startup::Pending);
            // With no limit this cannot fail. The kubelet restarts an app that takes too long.
            let _ = prober.run_startup(startup, None).await;
            pod.state.send_modify(|state| state.startup = Startup::Passed);
        }
        tokio::select! {
            () = prober.run_readiness(&pod.settings.probe) => {}
            () = pod.until(|state| state.startup == Startup::Pending), if pod.settings.startup.is_some() => {}
        }
    }
}

impl App {
    pub fn new(pod: Arc<Pod>) -> Arc<Self> {
        Arc::new(Self { started: watch::Sender::new(Instant::now()), locator: Locator::new(pod.clone()).into(), pod })
    }

    /// A probe passes, and does not run, unless the app is awake from its start to its end.
    pub async fn pass_if_asleep<E>(&self, check: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        tokio::select! {
            biased;
            () = self.pod.standby.until(|state| state.phase != Phase::Awake) => Ok(()),
            outcome = check => outcome,
        }
    }

    pub async fn is_listening(&self) -> bool {
        self.locator.lock().await.locate().await.is_ok()
    }

    pub async fn run_own_probe(&self, probe: &Probe, stage: Stage) -> anyhow::Result<()> {
        with_timeout(probe, self.probe(probe, stage)).await.map_err(|failure| failure.error)
    }

    /// As the kubelet would, at the pod's address. `index` is the probe's position in the settings.
    pub async fn run_kubelet_probe(&self, index: usize, given: &KubeletProbe) -> anyhow::Result<()> {
        let KubeletProbe { container, kind, probe, is_liveness } = given;
        // The kubelet counts the delay from the container's start, and knows nothing of a later start of the app.
        if *is_liveness && self.started.borrow().elapsed().as_secs() < probe.initial_delay_seconds.into() {
            return Ok(());
        }
        let outcome = match kind {
            ProbeKind::Exec => {
                let run =
                    self.pod.launchers.request(container, Action::Probe { index, seconds: probe.timeout_seconds });
                run.await
            }
            _ => with_timeout(probe, probe::run_directly(probe, self.pod.address, *kind == ProbeKind::Https)).await,
        };
        outcome.with_context(|| format!("a probe of the container {container} fails"))
    }

    async fn probe(&self, probe: &Probe, stage: Stage) -> Result<(), Failure> {
        let app_port = self.pod.settings.app_port;
        // A startup probe of another port may pass long before the app opens the port for requests.
        let host = match stage == Stage::Startup && probe.port != app_port {
            true => self.pod.address,
            false => {
                self.locator.lock().await.locate().await.map_err(|error| Failure { error, is_port_closed: true })?
            }
        };
        let mut outcome = probe::run(probe, host, app_port).await;
        // Another port may be open on other addresses than the app's, such as on IPv4 alone in an IPv6 pod.
        for other in LOOPBACK.into_iter().filter(|other| probe.port != app_port && *other != host) {
            if outcome.as_ref().is_err_and(is_refused) {
                let next = probe::run(probe, other, app_port).await;
                outcome = if next.as_ref().is_err_and(|error| error.is::<io::Error>()) { outcome } else { next };
            }
        }
        Ok(outcome?)
    }
}

impl ProbeTarget for &App {
    async fn check(&mut self, probe: &Probe, stage: Stage) -> Result<(), Failure> {
        match stage {
            // This runs again only when the container has restarted, with its app running.
            Stage::Startup => self.probe(probe, stage).await,
            _ => self.pass_if_asleep(self.probe(probe, stage)).await,
        }
    }

    fn set_ready(&self, is_ready: bool) {
        self.pod.state.send_modify(|state| (state.ready, state.was_ready) = (is_ready, true));
    }

    fn log(&self, message: &str) {
        eprintln!("{message}");
    }
}

fn is_refused(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
}
