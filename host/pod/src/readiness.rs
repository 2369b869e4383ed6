//! The probe loops, with their delays, periods and thresholds. The helper and the node of `ebb up` both run them.

#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::anyhow;
use ebb_link::helper::Probe;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::schedule;

/// Most apps take a moment to start, so failures this early are not logged.
const QUIET_PERIOD: Duration = Duration::from_secs(5);

/// The app that is probed.
pub trait ProbeTarget {
    /// Runs the probe once. The [`Prober`] applies the probe's timeout.
    fn check(&mut self, probe: &Probe, stage: Stage) -> impl Future<Output = Result<(), Failure>> + Send;

    /// Called only when the readiness changes. An app starts as not ready.
    fn set_ready(&self, is_ready: bool);

    fn log(&self, message: &str);

    /// The shortest time between checks while the app is not ready.
    fn min_interval(&self) -> Duration {
        Duration::ZERO
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Startup,
    Readiness,
    Liveness,
}

pub struct Failure {
    pub error: anyhow::Error,
    /// Whether nothing listens on the app's port.
    pub is_port_closed: bool,
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Self { error, is_port_closed: false }
    }
}

pub struct Prober<T> {
    target: T,
    /// Initial delays count from here.
    created: Instant,
    is_ready: bool,
    was_ready: bool,
    /// A failure that repeats is logged once.
    last_logged: String,
}

impl<T: ProbeTarget> Prober<T> {
    pub fn new(target: T) -> Self {
        Self { target, created: Instant::now(), is_ready: false, was_ready: false, last_logged: String::new() }
    }

    /// Returns when the probe passes. Fails if that has not happened within `limit` after the initial delay.
    pub async fn run_startup(&mut self, probe: &Probe, limit: Option<Duration>) -> anyhow::Result<()> {
        initial_delay(self.created, probe).await;
        let since = Instant::now();
        loop {
            let Err(failure) = self.check(probe, Stage::Startup).await else { return Ok(()) };
            // An app that has restarted was ready until now.
            self.set_ready(false);
            if limit.is_some_and(|limit| since.elapsed() >= limit) {
                return Err(failure.error);
            }
            sleep(self.unready_interval(probe, failure.is_port_closed, since, 0)).await;
        }
    }

    /// Keeps the target's readiness current. Returns when an app that was ready has closed its port, since it may then
    /// start again.
    pub async fn run_readiness(&mut self, probe: &Probe) {
        initial_delay(self.created, probe).await;
        // `streak` counts the results in a row that disagree with the present readiness.
        let (mut streak, mut since) = (0, Instant::now());
        loop {
            let result = self.check(probe, Stage::Readiness).await;
            let is_port_closed = result.as_ref().is_err_and(|failure| failure.is_port_closed);
            // An app that has closed its port can answer no request, whatever the threshold.
            if self.is_ready && is_port_closed {
                return self.set_ready(false);
            }
            streak = if result.is_ok() == self.is_ready { 0 } else { streak + 1 };
            let threshold = if self.is_ready { probe.failure_threshold } else { probe.success_threshold };
            if streak >= threshold.max(1) {
                (streak, since) = (0, Instant::now());
                self.set_ready(!self.is_ready);
            }
            let interval = match self.is_ready {
                true => schedule::period(probe),
                false => self.unready_interval(probe, is_port_closed, since, streak),
            };
            sleep(interval).await;
        }
    }

    /// Returns the last failure, once as many have come in a row as the probe's threshold.
    pub async fn run_liveness(&mut self, probe: &Probe) -> anyhow::Error {
        initial_delay(self.created, probe).await;
        let mut failures = 0;
        loop {
            let result = self.check(probe, Stage::Liveness).await;
            failures = if result.is_ok() { 0 } else { failures + 1 };
            match result {
                Err(failure) if failures >= probe.failure_threshold => return failure.error,
                _ => sleep(schedule::period(probe)).await,
            }
        }
    }

    async fn check(&mut self, probe: &Probe, stage: Stage) -> Result<(), Failure> {
        let result = with_timeout(probe, self.target.check(probe, stage)).await;
        match (&result, stage) {
            (Ok(()), _) => self.last_logged.clear(),
            (Err(failure), Stage::Startup) => self.log_failure("has not started", failure),
            (Err(failure), Stage::Readiness) => self.log_failure("is not ready", failure),
            (Err(_), Stage::Liveness) => {}
        }
        result
    }

    fn log_failure(&mut self, meaning: &str, failure: &Failure) {
        if self.is_ready || (!self.was_ready && self.created.elapsed() <= QUIET_PERIOD) {
            return;
        }
        let message = format!("the app {meaning}: {:#}", failure.error);
        if message != self.last_logged {
            self.target.log(&message);
            self.last_logged = message;
        }
    }

    pub fn set_ready(&mut self, is_ready: bool) {
        if is_ready != self.is_ready {
            (self.is_ready, self.was_ready) = (is_ready, true);
            self.target.set_ready(is_ready);
        }
    }

    fn unready_interval(&self, probe: &Probe, is_port_closed: bool, since: Instant, passes: u32) -> Duration {
        let interval = match is_port_closed {
            // A connection that is refused costs the app nothing.
            true => schedule::rapid(since.elapsed()),
            false => schedule::unready(probe, since.elapsed(), passes),
        };
        interval.max(self.target.min_interval())
    }
}

/// Fails a check that outlasts the probe's timeout.
pub async fn with_timeout<E: From<anyhow::Error>>(
    probe: &Probe,
    check: impl Future<Output = Result<(), E>>,
) -> Result<(), E> {
    let limit = Duration::from_secs(probe.timeout_seconds.max(1).into());
    timeout(limit, check).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}").into()))
}

async fn initial_delay(start: Instant, probe: &Probe) {
    // Even a sleep of no length waits for the timer's next tick.
    if probe.initial_delay_seconds > 0 {
        sleep_until(start + Duration::from_secs(probe.initial_delay_seconds.into())).await;
    }
}
