//! How a policy's last pod stands by, from the settings that a template and the operator would have.

use std::{fmt, time::Duration};

use anyhow::{anyhow, bail, ensure};
use ebb_api::{
    Entries,
    autoscaling::Bounds,
    config::{AUTOSCALER, Config},
    faults::Faults,
    standby::{MODE, Mode},
};

use super::{
    units::{format_duration, micros},
    workload::Workload,
};

const OPERATOR_KEYS: [&str; 3] = ["standby", "standby-for", "max-standby-for"];

/// About what a small Python or Node app takes to start.
const DEFAULT_STOPPED_WAKE_TIME: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub struct Standby {
    pub mode: Mode,
    pub duration: u64,
    pub wake_time: u64,
}

impl Standby {
    /// `operator` has keys of `config-autoscaler`.
    pub fn read(
        workload: &Workload,
        operator: &Entries,
        annotations: &Entries,
        bounds: &Bounds,
    ) -> anyhow::Result<Option<Self>> {
        if let Some(key) = operator.keys().find(|key| !OPERATOR_KEYS.contains(&key.as_str())) {
            bail!("--config-autoscaler takes only {}, and not {key}", OPERATOR_KEYS.join(", "));
        }
        let config = Config::default().with_map(AUTOSCALER, operator).map_err(|faults| anyhow!("{faults}"))?;
        let faults = Faults::default();
        let settings = config.autoscaler.standby.checked_settings(annotations, &faults.root());
        faults.into_result().map_err(|faults| anyhow!("{faults}"))?;

        let Some(mode) = settings.mode else { return Ok(None) };
        // The operator's default is never refused.
        ensure!(
            bounds.min == 0 || !annotations.contains_key(MODE),
            "{MODE} cannot work, because with min-scale the count is never zero; remove one of them"
        );
        let wake_time = match mode {
            Mode::Paused => workload.paused_wake_time,
            Mode::Stopped => workload.stopped_wake_time.unwrap_or(DEFAULT_STOPPED_WAKE_TIME.min(workload.startup_time)),
        };
        Ok((bounds.min == 0).then_some(Self {
            mode,
            duration: micros(settings.duration),
            wake_time: micros(wake_time),
        }))
    }
}

impl fmt::Display for Standby {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let [duration, wake_time] = [self.duration, self.wake_time].map(format_duration);
        write!(formatter, "the last pod stays {} for up to {duration}, and wakes in {wake_time}", self.mode)
    }
}
