//! Runs a pod's startup, readiness and liveness probes, with the same loop that the helper has on a cluster.

#[cfg(test)]
mod tests;

use std::{
    future::pending,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use anyhow::{Context, anyhow};
use ebb_link::helper::{self, Action, Settings};
use ebb_pod::{
    readiness::{Failure, ProbeTarget, Prober, Stage, with_timeout},
    standby::LIVENESS_INTERVAL,
};
use futures::{
    FutureExt,
    future::{join_all, select_all},
};
use k8s_openapi::api::core::v1::{Container, Probe};
use tokio::{
    net::TcpStream,
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::node::pod::{
    local_pod::LocalPod,
    process::{Process, ProcessKind},
    template::Template,
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// An engine may accept on a published port before the app listens. It then closes the connection within this time.
const ENGINE_CLOSE_TIMEOUT: Duration = Duration::from_millis(50);

/// Each run of an exec probe starts a process in the container.
const MIN_EXEC_INTERVAL: Duration = Duration::from_millis(250);

/// The kubelet's default.
const DEFAULT_PERIOD_SECONDS: u32 = 10;

/// How the app has come to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    First,
    /// A request waits, so startup and readiness probes run rapidly until they pass once, with no initial delay.
    AfterStop,
    /// The app was ready when it was paused, and counts as ready.
    AfterPause,
}

struct Check {
    probe: helper::Probe,
    /// For an exec probe, the command to run in place of the probe's action.
    command: Option<Vec<String>>,
}

impl Check {
    /// A probe that the helper runs on a cluster.
    fn of_helper(probe: &helper::Probe) -> Self {
        Self { probe: probe.clone(), command: None }
    }

    /// A probe that the kubelet runs on a cluster.
    fn of_kubelet(given: &Probe, app_port: u16) -> Self {
        let mut probe = ebb_link::probe::for_helper(given.clone(), app_port, false);
        if given.http_get.as_ref().is_some_and(|get| get.scheme.as_deref() == Some("HTTPS")) {
            probe.action = Action::Tcp;
        }
        if probe.period_seconds == 0 {
            probe.period_seconds = DEFAULT_PERIOD_SECONDS;
        }
        Self { probe, command: given.exec.as_ref().and_then(|exec| exec.command.clone()) }
    }
}

/// The probes of one container.
struct Checks {
    /// With the time that the container has to pass it.
    startup: Option<(Check, Duration)>,
    readiness: Vec<Check>,
    liveness: Option<Check>,
}

impl Checks {
    fn of(container: &Container, helper: &Settings, is_serving: bool) -> Self {
        let check = |probe: &Option<Probe>| probe.as_ref().map(|probe| Check::of_kubelet(probe, helper.app_port));
        let startup = check(&container.startup_probe).map(|check| {
            let seconds = check.probe.period_seconds.saturating_mul(check.probe.failure_threshold);
            // If the helper has the real startup probe, the container's only asks the helper and sets the time limit.
            let real = helper.startup.as_ref().filter(|_| is_serving).map_or(check, Check::of_helper);
            (real, Duration::from_secs(seconds.into()))
        });
        let readiness = is_serving.then(|| Check::of_helper(&helper.probe));
        let readiness = readiness.into_iter().chain(check(&container.readiness_probe)).collect();
        Self { startup, readiness, liveness: check(&container.liveness_probe) }
    }

    /// Removes what would delay a wake. `age` is the time since the containers last started.
    fn adjust(mut self, start: Start, age: Duration) -> Self {
        if start == Start::First {
            return self;
        }
        self.startup.take_if(|_| start == Start::AfterPause);
        if let Some((Check { probe, .. }, limit)) = &mut self.startup {
            *limit += Duration::from_secs(probe.initial_delay_seconds.into());
            *probe = rapid(probe);
        }
        self.readiness.iter_mut().for_each(|check| check.probe.initial_delay_seconds = 0);
        if let Some(Check { probe, .. }) = &mut self.liveness {
            let age = age.as_secs().try_into().unwrap_or(u32::MAX);
            probe.initial_delay_seconds = probe.initial_delay_seconds.saturating_sub(age);
        }
        self
    }
}

fn rapid(probe: &helper::Probe) -> helper::Probe {
    helper::Probe { initial_delay_seconds: 0, period_seconds: 0, ..probe.clone() }
}

/// The pod's ports that this machine has to reach.
pub fn ports(template: &Template) -> Vec<u16> {
    let Some(helper) = &template.helper else { return Vec::new() };
    let containers = template.spec.containers.iter();
    let probes = containers.flat_map(|one| [&one.readiness_probe, &one.liveness_probe, &one.startup_probe]).flatten();
    let probed =
        probes.map(|probe| Check::of_kubelet(probe, helper.app_port).probe.port).filter(|port| *port != helper::PORT);
    probed.chain([helper.app_port, helper.probe.port]).chain(helper.startup.as_ref().map(|probe| probe.port)).collect()
}

/// Keeps `ready` current. Returns the index of a container that has failed and must be restarted.
pub async fn run(
    pod: &LocalPod,
    containers: &[&Container],
    running: &[Process],
    start: Start,
    started: Instant,
    ready: &watch::Sender<bool>,
) -> usize {
    let Some(helper) = &pod.template.helper else { return pending().await };
    let serving = &pod.template.containers()[0].name;
    let checks = containers.iter().map(|container| Checks::of(container, helper, container.name == *serving));
    let checks: Vec<_> = checks.map(|checks| checks.adjust(start, started.elapsed())).collect();
    let unmet = watch::Sender::new(checks.iter().map(|checks| 1 + checks.readiness.len()).sum::<usize>());
    let failures = checks.iter().zip(running).map(|(checks, process)| {
        let target = ContainerTarget { process, first: &running[0], unmet: &unmet, command: None };
        probe_container(checks, start, move |command| ContainerTarget { command, ..target }).boxed()
    });
    let report = async {
        let (mut unmet, mut is_ready) = (unmet.subscribe(), false);
        loop {
            drop(unmet.wait_for(|unmet| (*unmet == 0) != is_ready).await);
            is_ready = !is_ready;
            ready.send_replace(is_ready);
        }
    };
    tokio::select! {
        ((), index, _) = select_all(failures) => index,
        never = report => never,
    }
}

/// Returns once each container's liveness probe has passed. Failures do not count here, but in [`run`].
pub async fn until_live(pod: &LocalPod, containers: &[&Container], running: &[Process]) {
    let Some(helper) = &pod.template.helper else { return };
    let unmet = &watch::Sender::default();
    join_all(containers.iter().zip(running).map(|(container, process)| async move {
        let Some(given) = &container.liveness_probe else { return };
        let Check { probe, command } = Check::of_kubelet(given, helper.app_port);
        let mut target = ContainerTarget { process, first: &running[0], unmet, command: command.as_deref() };
        while with_timeout(&probe, target.check(&probe, Stage::Liveness)).await.is_err() {
            sleep(LIVENESS_INTERVAL).await;
        }
    }))
    .await;
}

/// Returns when the startup probe or the liveness probe has failed for good.
async fn probe_container<'a, T: ProbeTarget>(
    checks: &'a Checks,
    start: Start,
    target_for: impl Fn(Option<&'a [String]>) -> T,
) {
    let target = target_for(None);
    let with_prober = |check: &'a Check| (Prober::new(target_for(check.command.as_deref())), &check.probe);
    let give_up = |probe: &str, error: anyhow::Error| {
        target.log(&format!("restarting the container, since its {probe} probe fails: {error:#}"));
    };
    // All are made now, because initial delays count from the container's start.
    let readiness: Vec<_> = checks.readiness.iter().map(with_prober).collect();
    let liveness = checks.liveness.as_ref().map(with_prober);
    if let Some((check, limit)) = &checks.startup {
        let (mut prober, probe) = with_prober(check);
        if let Err(error) = prober.run_startup(probe, Some(*limit)).await {
            return give_up("startup", error);
        }
    }
    target.set_ready(true);
    let mut readiness_loops = Vec::new();
    for (mut prober, probe) in readiness {
        readiness_loops.push(async move {
            if start == Start::AfterStop {
                // With no limit, this cannot fail.
                let _ = prober.run_startup(&rapid(probe), None).await;
            }
            prober.set_ready(start != Start::First);
            loop {
                prober.run_readiness(probe).await;
            }
        });
    }
    let liveness = async {
        match liveness {
            Some((mut prober, probe)) => prober.run_liveness(probe).await,
            None => pending().await,
        }
    };
    tokio::select! {
        error = liveness => give_up("liveness", error),
        _ = join_all(readiness_loops), if !checks.readiness.is_empty() => {}
    }
}

#[derive(Clone, Copy)]
struct ContainerTarget<'a> {
    process: &'a Process,
    /// The pod's first process, which has the pod's ports.
    first: &'a Process,
    /// Counts the pod's containers that have not started, and its readiness probes that do not pass.
    unmet: &'a watch::Sender<usize>,
    command: Option<&'a [String]>,
}

impl ProbeTarget for ContainerTarget<'_> {
    async fn check(&mut self, probe: &helper::Probe, _: Stage) -> Result<(), Failure> {
        let port = *self.first.ports.get(&probe.port).with_context(|| format!("port {} is not open", probe.port))?;
        match (&self.process.kind, self.command, &probe.action) {
            (ProcessKind::Container { container, .. }, Some(command), _) => Ok(container.exec(command).await?),
            (ProcessKind::Component { .. }, _, Action::Tcp) => Ok(()),
            (.., Action::Tcp) => match app_listens(port).await {
                true => Ok(()),
                false => Err(Failure {
                    error: anyhow!(
                        "nothing listens on port {}; the app must listen on 0.0.0.0, not on loopback",
                        probe.port
                    ),
                    // Behind the engine's port forwarding, a closed port is only a guess, so `failureThreshold` applies.
                    is_port_closed: false,
                }),
            },
            _ => Ok(ebb_pod::probe::run(&helper::Probe { port, ..probe.clone() }, LOOPBACK, port).await?),
        }
    }

    fn set_ready(&self, is_ready: bool) {
        self.unmet.send_modify(|unmet| *unmet = if is_ready { *unmet - 1 } else { *unmet + 1 });
    }

    fn log(&self, message: &str) {
        self.process.log.write(format!("ebb: {message}\n").as_bytes());
    }

    fn min_interval(&self) -> Duration {
        if self.command.is_some() { MIN_EXEC_INTERVAL } else { Duration::ZERO }
    }
}

async fn app_listens(published_port: u16) -> bool {
    let Ok(stream) = TcpStream::connect((LOOPBACK, published_port)).await else { return false };
    matches!(timeout(ENGINE_CLOSE_TIMEOUT, stream.peek(&mut [0])).await, Err(_) | Ok(Ok(1..)))
}
