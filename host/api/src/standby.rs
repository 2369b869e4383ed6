//! Standby: a revision's last pod stays when its policy says zero, with the app paused or stopped.

use std::{fmt, time::Duration};

use k8s_openapi::{
    api::core::v1::Container,
    apimachinery::pkg::apis::meta::v1::{MicroTime, Time},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Entries,
    config::{
        Reader,
        rules::{self, Rule},
    },
    faults::{Faults, Path},
    variables::escape,
};

/// The annotations of a template.
pub const MODE: &str = "ebb.dev/standby";
pub const DURATION: &str = "ebb.dev/standby-for";

/// An info condition of a Revision. It is present only while it is false, and says why the pods cannot stand by.
pub const AVAILABLE: &str = "StandbyAvailable";

pub const DEFAULT_DURATION: Duration = Duration::from_secs(3600);

/// What a pod that can stand by keeps for itself: the port for the proxies' holds, and the volume with the launcher.
pub const WAKE_PORT: u16 = 8012;
pub const LAUNCHER_VOLUME: &str = "ebb-launcher";
pub const LAUNCHER_DIRECTORY: &str = "/.ebb";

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

    /// The duration that the annotations ask for, if it is above the cap.
    pub fn exceeds_cap(&self, annotations: &Entries) -> Option<Duration> {
        let asked = rules::SECONDS.parse(annotations.get(DURATION)?.trim())?;
        (asked > self.max_duration?).then_some(asked)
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

/// An image's `ENTRYPOINT`, `CMD` and `STOPSIGNAL`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Entrypoint {
    pub command: Vec<String>,
    pub args: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_signal: Option<String>,
}

impl Entrypoint {
    /// What the container runs, for the kubelet to expand. `None` if that is unknown, or nothing.
    pub fn command_line(image: Option<&Self>, container: &Container) -> Option<Vec<String>> {
        let [command, args] = [&container.command, &container.args].map(|words| words.clone().unwrap_or_default());
        let escaped = |words: &[String]| Vec::from_iter(words.iter().map(|word| escape(word)));
        let words = match (command.is_empty(), args.is_empty()) {
            (false, _) => [command, args],
            (true, false) => [escaped(&image?.command), args],
            (true, true) => [escaped(&image?.command), escaped(&image?.args)],
        };
        Some(words.concat()).filter(|words| !words.is_empty())
    }
}
