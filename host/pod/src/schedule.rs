//! When a probe runs next. The probe's period applies only to an app that is ready, so a long period delays no start.

use std::time::Duration;

use ebb_link::helper::{Action, Probe};

/// For a probe with no period, once the app is ready.
const DEFAULT_PERIOD: Duration = Duration::from_secs(2);

/// The interval while the app is ready.
pub fn period(probe: &Probe) -> Duration {
    match probe.period_seconds {
        0 => DEFAULT_PERIOD,
        period => Duration::from_secs(period.into()),
    }
}

/// The interval after an app has been unready for `waited`. `passes` counts towards the probe's success threshold.
pub fn unready(probe: &Probe, waited: Duration, passes: u32) -> Duration {
    match probe.period_seconds {
        0 => rapid(waited),
        _ if passes > 0 => period(probe),
        _ if probe.action == Action::Tcp => rapid(waited),
        // A user who sets a period may have a handler that is costly to call.
        _ => (waited / 20).clamp(Duration::from_millis(50), Duration::from_secs(1)),
    }
}

/// Adds about a twentieth to the time that the app takes to start.
pub fn rapid(waited: Duration) -> Duration {
    (waited / 20).clamp(Duration::from_millis(2), Duration::from_millis(250))
}
