use serde::Deserialize;

use super::{Reader, rules::Rule};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

/// `config-logging`: the log level of each component, under Knative's names. `None` is unset.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Logging {
    /// For each component whose level is unset.
    pub common: Option<Level>,
    pub controller: Option<Level>,
    pub autoscaler: Option<Level>,
    pub webhook: Option<Level>,
    pub activator: Option<Level>,
}

const LEVEL: Rule<Option<Level>> = Rule("debug, info, warn or error", level);

const LOGGER: Rule<Option<Level>> = Rule(r#"JSON such as {"level": "info"}"#, |text| {
    #[derive(Deserialize)]
    struct Logger {
        #[serde(default)]
        level: String,
    }
    if text.is_empty() { Some(None) } else { level(&serde_json::from_str::<Logger>(text).ok()?.level) }
});

fn level(text: &str) -> Option<Option<Level>> {
    Some(Some(match text.to_ascii_lowercase().as_str() {
        "" => return Some(None),
        "debug" => Level::Debug,
        "info" => Level::Info,
        "warn" | "warning" => Level::Warn,
        // Knative's logger has three levels above error.
        "error" | "dpanic" | "panic" | "fatal" => Level::Error,
        _ => return None,
    }))
}

impl Logging {
    pub(super) fn read(reader: &Reader) -> Self {
        let level = |key| reader.get(&[key], LEVEL).flatten();
        Self {
            common: reader.get(&["zap-logger-config"], LOGGER).flatten(),
            controller: level("loglevel.controller"),
            autoscaler: level("loglevel.autoscaler"),
            webhook: level("loglevel.webhook"),
            activator: level("loglevel.activator"),
        }
    }
}
