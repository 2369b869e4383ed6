//! Standby: a revision's last pod stays when its policy says zero, with the app paused or stopped.

use std::{fmt, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries,
    config::{
        Reader,
        rules::{self, Rule},
    },
    faults::{Faults, Path},
};

/// The annotations of a template.
pub const MODE: &str = "ebb.dev/standby";
pub const DURATION: &str = "ebb.dev/standby-for";

/// An info condition of a Revision. It is present only while it is false, and says why the pods cannot stand by.
pub const AVAILABLE: &str = "StandbyAvailable";

pub const DEFAULT_DURATION: Duration = Duration::from_secs(3600);

pub const MODES: Rule<Option<Mode>> = Rule("paused, stopped or none", |text| match text {
    "paused" => Some(Some(Mode::Paused)),
    "stopped" => Some(Some(Mode::Stopped)),
    "none" => Some(None),
    _ => None,
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    Paused,
    Stopped,
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Paused => "paused",
            Self::Stopped => "stopped",
        })
    }
}

/// A pod is kept in standby.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StandbyStatus {
    /// `paused` or `stopped`.
    pub mode: Mode,
    /// When the policy said zero.
    pub since: MicroTime,
    /// When the pod goes, unless a request comes first.
    pub until: Time,
}

/// The operator's keys in `config-autoscaler`.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    mode: Option<Mode>,
    duration: Duration,
    pub max_duration: Option<Duration>,
}

/// What a template asks for, with the operator's defaults and within the operator's cap.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    /// A Revision takes its mode once. From then on, `standbyMode` in its status applies.
    pub mode: Option<Mode>,
    pub duration: Duration,
}

impl Config {
    pub(crate) fn read(reader: &Reader) -> Self {
        Self {
            mode: reader.get(&["standby"], MODES).flatten(),
            duration: reader.get(&["standby-for"], rules::SECONDS).unwrap_or(DEFAULT_DURATION),
            max_duration: reader.get(&["max-standby-for"], rules::SECONDS),
        }
    }

    /// An invalid annotation counts as unset.
    pub fn settings(&self, annotations: &Entries) -> Settings {
        self.checked_settings(annotations, &Faults::default().root())
    }

    /// Reports invalid annotations at `path`.
    pub fn checked_settings(&self, annotations: &Entries, path: &Path) -> Settings {
        let reader = Reader::new(annotations, path);
        let duration = reader.get(&[DURATION], rules::SECONDS).unwrap_or(self.duration);
        Settings {
            mode: reader.get(&[MODE], MODES).unwrap_or(self.mode),
            duration: duration.min(self.max_duration.unwrap_or(Duration::MAX)),
        }
    }
}
