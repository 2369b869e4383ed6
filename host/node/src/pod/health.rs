//! A pod's startup, readiness and liveness probes.

use std::{
    future::pending,
    net::{IpAddr, Ipv4Addr},
    time::Duration,
};

use anyhow::{Context, bail};
use ebb_link::helper::{self, Action};
use ebb_pod::schedule;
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

use super::{
    Template, Worker,
    process::{Body, Process},
};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);

/// An engine may accept on a published port before the app does, and then closes the connection within this time.
const SETTLING: Duration = Duration::from_millis(50);

/// Each run of a command starts a process in the container.
const SHORTEST_COMMAND_PAUSE: Duration = Duration::from_millis(250);

const KUBELET_PERIOD_SECONDS: u32 = 10;

struct Check {
    /// Run in the container, in place of the probe's action.
    command: Option<Vec<String>>,
    probe: helper::Probe,
}

impl Check {
    fn of(probe: &Probe, app_port: u16) -> Self {
        let mut timing = ebb_link::probe::for_helper(probe.clone(), app_port, false);
        if probe.http_get.as_ref().is_some_and(|get| get.scheme.as_deref() == Some("HTTPS")) {
            timing.action = Action::Tcp;
        }
        if timing.period_seconds == 0 {
            timing.period_seconds = KUBELET_PERIOD_SECONDS;
        }
        Self { command: probe.exec.as_ref().and_then(|exec| exec.command.clone()), probe: timing }
    }

    /// The pause before the next try, while the container is not ready.
    fn pause(&self, since: Instant, passes: u32) -> Duration {
        let shortest = if self.command.is_some() { SHORTEST_COMMAND_PAUSE } else { Duration::ZERO };
        schedule::unready(&self.probe, since.elapsed(), passes).max(shortest)
    }
}

/// The pod's ports that this machine has to reach.
pub fn ports(template: &Template) -> Vec<u16> {
    let Some(helper) = &template.helper else { return Vec::new() };
    let containers = template.spec.containers.iter();
    let probes = containers.flat_map(|one| [&one.readiness_probe, &one.liveness_probe, &one.startup_probe]).flatten();
    let probed = probes.map(|probe| Check::of(probe, helper.app_port).probe.port).filter(|port| *port != helper::PORT);
    probed.chain([helper.app_port, helper.probe.port]).chain(helper.startup.as_ref().map(|probe| probe.port)).collect()
}

/// Keeps the pod's readiness current. Returns the position of a container that has failed and must be restarted.
pub async fn follow(worker: &Worker, containers: &[&Container], running: &[Process]) -> usize {
    let Some(helper) = &worker.template.helper else { return pending().await };
    let readiness = watch::Sender::new(Vec::new());
    let mut lives = Vec::new();
    for (index, (container, process)) in containers.iter().zip(running).enumerate() {
        let check = |probe: &Option<Probe>| probe.as_ref().map(|probe| Check::of(probe, helper.app_port));
        let own = (index == 0).then(|| Check { command: None, probe: helper.probe.clone() });
        let checks: Vec<_> = own.into_iter().chain(check(&container.readiness_probe)).collect();
        // One flag for having started, and one for each check.
        let start = readiness.borrow().len();
        readiness.send_modify(|flags| flags.resize(start + 1 + checks.len(), false));
        let (readiness, prober) = (&readiness, Prober { process, first: &running[0], began: Instant::now() });
        let (startup, liveness) = (check(&container.startup_probe), check(&container.liveness_probe));
        // The container's probe then asks the helper, and only gives the allowance.
        let own_startup = helper.startup.clone().filter(|_| index == 0).map(|probe| Check { command: None, probe });
        lives.push(
            async move {
                let set = |flag: usize, is_ready| readiness.send_modify(|flags| flags[flag] = is_ready);
                if let Some(startup) = &startup {
                    let allowance =
                        seconds(startup.probe.period_seconds.saturating_mul(startup.probe.failure_threshold));
                    if let Err(error) = prober.until_started(own_startup.as_ref().unwrap_or(startup), allowance).await {
                        return prober.give_up("startup", &error);
                    }
                }
                set(start, true);
                let ready =
                    checks.iter().zip(start + 1..).map(|(check, flag)| prober.follow(check, move |now| set(flag, now)));
                let alive = async {
                    match &liveness {
                        Some(liveness) => prober.give_up("liveness", &prober.until_dead(liveness).await),
                        None => pending().await,
                    }
                };
                tokio::select! {
                    () = alive => {}
                    _ = join_all(ready).then(|_| pending::<()>()) => {}
                }
            }
            .boxed(),
        );
    }
    let publish = async {
        let (mut flags, mut is_ready) = (readiness.subscribe(), false);
        if matches!(running[0].body, Body::Container { .. }) {
            worker.report.set_ready(false).await;
        }
        loop {
            drop(flags.wait_for(|flags| flags.iter().all(|flag| *flag) != is_ready).await);
            is_ready = !is_ready;
            worker.report.set_ready(is_ready).await;
        }
    };
    tokio::select! {
        ((), index, _) = select_all(lives) => index,
        never = publish => never,
    }
}

struct Prober<'a> {
    process: &'a Process,
    /// Has the pod's ports.
    first: &'a Process,
    began: Instant,
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Prober<'_> {
    /// Fails if the check has not passed within `allowance` of its initial delay.
    async fn until_started(&self, check: &Check, allowance: Duration) -> anyhow::Result<()> {
        self.delay(check).await;
        let since = Instant::now();
        loop {
            match self.run(check).await {
                Err(_) if since.elapsed() < allowance => sleep(check.pause(since, 0)).await,
                result => return result,
            }
        }
    }

    /// Returns the last failure, once there have been as many in a row as the threshold.
    async fn until_dead(&self, check: &Check) -> anyhow::Error {
        self.delay(check).await;
        let mut failures = 0;
        loop {
            let result = self.run(check).await;
            failures = if result.is_ok() { 0 } else { failures + 1 };
            match result {
                Err(error) if failures >= check.probe.failure_threshold => return error,
                _ => sleep(seconds(check.probe.period_seconds)).await,
            }
        }
    }

    fn give_up(&self, probe: &str, error: &anyhow::Error) {
        self.remark(format_args!("restarting the container, since its {probe} probe fails: {error:#}"));
    }

    async fn follow(&self, check: &Check, set: impl Fn(bool)) {
        self.delay(check).await;
        let (probe, mut is_ready, mut streak, mut since) = (&check.probe, false, 0, Instant::now());
        let mut complaint = String::new();
        loop {
            let result = self.run(check).await;
            streak = if result.is_ok() == is_ready { 0 } else { streak + 1 };
            if streak >= if is_ready { probe.failure_threshold } else { probe.success_threshold } {
                (is_ready, streak, since) = (!is_ready, 0, Instant::now());
                set(is_ready);
            }
            // Most apps take a moment to start, which is not worth a line in the log.
            let is_notable = !is_ready && self.began.elapsed() > Duration::from_secs(5);
            let now = result.err().filter(|_| is_notable).map(|error| format!("{error:#}")).unwrap_or_default();
            if now != complaint && !now.is_empty() {
                self.remark(format_args!("the app is not ready: {now}"));
            }
            complaint = now;
            sleep(if is_ready { schedule::steady(probe) } else { check.pause(since, streak) }).await;
        }
    }

    async fn delay(&self, check: &Check) {
        // Even a sleep of no length waits for the timer's next tick.
        if check.probe.initial_delay_seconds > 0 {
            tokio::time::sleep_until(self.began + seconds(check.probe.initial_delay_seconds)).await;
        }
    }

    fn remark(&self, remark: std::fmt::Arguments) {
        self.process.log.write(format!("ebb: {remark}\n").as_bytes());
    }

    async fn run(&self, Check { command, probe }: &Check) -> anyhow::Result<()> {
        let attempt = async {
            let port =
                *self.first.ports.get(&probe.port).with_context(|| format!("port {} is not open", probe.port))?;
            match (&self.process.body, command, &probe.action) {
                (Body::Container { container, .. }, Some(command), _) => container.execute(command).await,
                (Body::Component { .. }, _, Action::Tcp) => Ok(()),
                (.., Action::Tcp) => {
                    let stream = TcpStream::connect((LOOPBACK, port)).await;
                    match stream {
                        Ok(stream)
                            if matches!(timeout(SETTLING, stream.peek(&mut [0])).await, Err(_) | Ok(Ok(1..))) =>
                        {
                            Ok(())
                        }
                        _ => bail!(
                            "nothing listens on port {}; the app must listen on 0.0.0.0, not on loopback",
                            probe.port
                        ),
                    }
                }
                _ => ebb_pod::probe::run(&helper::Probe { port, ..probe.clone() }, LOOPBACK, port).await,
            }
        };
        let limit = seconds(probe.timeout_seconds);
        timeout(limit, attempt).await.with_context(|| format!("no answer within {limit:?}"))?
    }
}
