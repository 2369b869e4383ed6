//! Turns probes into readiness: first the startup probe, then the readiness probe with its period and thresholds.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use ebb_link::helper::Probe;
use ebb_pod::{probe, schedule};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::{Pod, Startup, relay::Locator};

/// Most apps take a moment to start, which is not worth a line in the log.
const QUIET_START: Duration = Duration::from_secs(5);

pub async fn follow(pod: Arc<Pod>) {
    let locator = Locator::new(pod.address, pod.settings.app_port);
    let mut prober = Prober { pod: &pod, locator, began: Instant::now(), complaint: String::new() };
    loop {
        if let Some(startup) = &pod.settings.startup {
            prober.until_started(startup).await;
        }
        tokio::select! {
            () = prober.until_closed(&pod.settings.probe) => {}
            () = pod.until(|state| state.startup == Startup::Pending), if pod.settings.startup.is_some() => {}
        }
    }
}

struct Prober<'a> {
    pod: &'a Pod,
    locator: Locator,
    began: Instant,
    /// The failure that was last logged.
    complaint: String,
}

#[derive(PartialEq)]
enum Outcome {
    Passed,
    Failed,
    /// Nothing listens on the app's port.
    Closed,
}

impl Prober<'_> {
    /// It never gives up: the kubelet restarts an app that takes too long.
    async fn until_started(&mut self, probe: &Probe) {
        self.pod.state.send_modify(|state| state.startup = Startup::Pending);
        self.delay(probe).await;
        let since = Instant::now();
        loop {
            // A startup probe of another port may pass long before the app opens its own.
            let outcome = self.run(probe, "has not started", probe.port == self.pod.settings.app_port).await;
            if outcome == Outcome::Passed {
                return self.pod.state.send_modify(|state| state.startup = Startup::Passed);
            }
            self.pod.state.send_if_modified(|state| std::mem::take(&mut state.ready));
            sleep(pause(probe, &outcome, since, 0)).await;
        }
    }

    /// Returns when an app that was ready has closed its port, after which it may start anew.
    async fn until_closed(&mut self, probe: &Probe) {
        self.delay(probe).await;
        let (mut ready, mut streak, mut since) = (self.pod.state.borrow().ready, 0, Instant::now());
        loop {
            let outcome = self.run(probe, "is not ready", true).await;
            streak = if (outcome == Outcome::Passed) == ready { 0 } else { streak + 1 };
            let threshold = if ready { probe.failure_threshold } else { probe.success_threshold };
            // An app that has closed its port can answer no request, whatever the threshold.
            if streak >= threshold.max(1) || (ready && outcome == Outcome::Closed) {
                (ready, streak, since) = (!ready, 0, Instant::now());
                self.pod.state.send_modify(|state| (state.ready, state.was_ready) = (ready, true));
                if outcome == Outcome::Closed {
                    return;
                }
            }
            sleep(if ready { schedule::steady(probe) } else { pause(probe, &outcome, since, streak) }).await;
        }
    }

    async fn delay(&self, probe: &Probe) {
        // Even a sleep of no length waits for the timer's next tick.
        if probe.initial_delay_seconds > 0 {
            sleep_until(self.began + Duration::from_secs(probe.initial_delay_seconds.into())).await;
        }
    }

    /// `failure` says for the log what it means if the probe fails.
    async fn run(&mut self, probe: &Probe, failure: &str, needs_app_port: bool) -> Outcome {
        let (pod, mut outcome) = (self.pod, Outcome::Failed);
        let attempt = async {
            let host = match needs_app_port {
                true => self.locator.locate().await.inspect_err(|_| outcome = Outcome::Closed)?,
                false => pod.address,
            };
            probe::run(probe, host, pod.settings.app_port).await
        };
        let limit = Duration::from_secs(probe.timeout_seconds.max(1).into());
        let result = timeout(limit, attempt).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")));
        let Err(error) = result else {
            self.complaint.clear();
            return Outcome::Passed;
        };
        let (complaint, state) = (format!("the app {failure}: {error:#}"), pod.state.borrow());
        let is_notable = !state.ready && (state.was_ready || self.began.elapsed() > QUIET_START);
        if is_notable && complaint != self.complaint {
            eprintln!("{complaint}");
            self.complaint = complaint;
        }
        outcome
    }
}

fn pause(probe: &Probe, outcome: &Outcome, since: Instant, passes: u32) -> Duration {
    match outcome {
        // A connection that is refused costs the app nothing.
        Outcome::Closed => schedule::rapid(since.elapsed()),
        Outcome::Passed | Outcome::Failed => schedule::unready(probe, since.elapsed(), passes),
    }
}
