//! When a probe runs next. Its period is for an app that is ready, so that a long one delays no start.

use std::time::Duration;

use ebb_link::helper::{Action, Probe};

/// For a probe with no period, once the app is ready.
const STEADY_PERIOD: Duration = Duration::from_secs(2);

/// The pause while the app is ready.
pub fn steady(probe: &Probe) -> Duration {
    match probe.period_seconds {
        0 => STEADY_PERIOD,
        period => Duration::from_secs(period.into()),
    }
}

/// The pause after an app has been unready for `waited`. `passes` counts towards the probe's success threshold.
pub fn unready(probe: &Probe, waited: Duration, passes: u32) -> Duration {
    match probe.period_seconds {
        0 => rapid(waited),
        _ if passes > 0 => steady(probe),
        _ if probe.action == Action::Tcp => rapid(waited),
        // Whoever sets a period may have a handler that is costly to call.
        _ => (waited / 20).clamp(Duration::from_millis(50), Duration::from_secs(1)),
    }
}

/// Adds about a twentieth to the time that the app takes to start.
pub fn rapid(waited: Duration) -> Duration {
    (waited / 20).clamp(Duration::from_millis(2), Duration::from_millis(250))
}
