//! Turns probes into readiness, by the probe's period and thresholds.

use std::{sync::Arc, time::Duration};

use anyhow::anyhow;
use ebb_pod::probe;
use tokio::time::{Instant, sleep, timeout};

use crate::{Pod, relay::Locator};

/// For a probe with no period, once the app is ready.
const STEADY_PERIOD: Duration = Duration::from_secs(2);

/// Most apps take a moment to start, which is not worth a line in the log.
const QUIET_START: Duration = Duration::from_secs(5);

pub async fn follow(pod: Arc<Pod>) {
    let settings = &pod.settings.probe;
    let seconds = |count: u32| Duration::from_secs(count.into());
    let limit = seconds(settings.timeout_seconds.max(1));
    let mut locator = Locator::new(pod.address, pod.settings.app_port);
    sleep(seconds(settings.initial_delay_seconds)).await;

    let (mut ready, mut streak, mut since) = (false, 0, Instant::now());
    let mut complaint = String::new();
    loop {
        let mut is_listening = true;
        let attempt = async {
            let host = locator.locate().await.inspect_err(|_| is_listening = false)?;
            probe::run(settings, host, pod.settings.app_port).await
        };
        let result = timeout(limit, attempt).await.unwrap_or_else(|_| Err(anyhow!("no answer within {limit:?}")));

        streak = if result.is_ok() == ready { 0 } else { streak + 1 };
        let threshold = if ready { settings.failure_threshold } else { settings.success_threshold };
        // An app that has closed its port can answer no request, whatever the threshold.
        if streak >= threshold.max(1) || (ready && !is_listening) {
            (ready, streak, since) = (!ready, 0, Instant::now());
            pod.state.send_modify(|state| (state.ready, state.was_ready) = (ready, true));
        }
        let is_notable = !ready && (pod.state.borrow().was_ready || since.elapsed() > QUIET_START);
        let now = result.err().filter(|_| is_notable).map(|error| format!("{error:#}")).unwrap_or_default();
        if now != complaint && !now.is_empty() {
            eprintln!("the app is not ready: {now}");
        }
        complaint = now;

        sleep(match (ready, settings.period_seconds) {
            // A connection that is refused costs the app nothing, so it need not wait for the period.
            (false, period) if period == 0 || !is_listening => rapid(since.elapsed()),
            (_, 0) => STEADY_PERIOD,
            (_, period) => seconds(period),
        })
        .await;
    }
}

/// Adds about a twentieth to the time that the app takes to start.
fn rapid(waited: Duration) -> Duration {
    (waited / 20).clamp(Duration::from_millis(2), Duration::from_millis(250))
}
