//! The settings of a pod's helper, and its messages to and from the controller.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{InstanceState, Secret};

/// The helper's port, for the kubelet.
pub const PORT: u16 = 8022;
pub const READY_PATH: &str = "/ready";
pub const STARTED_PATH: &str = "/started";
pub const DRAIN_PATH: &str = "/drain";

/// The variables that configure a helper: [`Settings`] as JSON, and the pod's identity from the downward API.
pub const SETTINGS_VARIABLE: &str = "EBB_POD_SETTINGS";
pub const NAME_VARIABLE: &str = "EBB_POD_NAME";
pub const ADDRESS_VARIABLE: &str = "EBB_POD_IP";

/// A helper repeats its state this often, so that the loss of its node is noticed.
pub const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// `HOST:PORT`.
    pub controller: String,
    pub namespace: String,
    pub revision_uid: String,
    pub credential: Secret,
    pub own_port: u16,
    pub app_port: u16,
    pub probe: Probe,
    /// The serving container's startup probe. The kubelet asks for its result at [`STARTED_PATH`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub startup: Option<Probe>,
    /// False if the kubelet runs a probe as well, so that only the kubelet knows whether the pod is ready.
    pub announce: bool,
    /// How many containers have the preStop hook.
    pub hooks: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Probe {
    pub action: Action,
    pub port: u16,
    pub initial_delay_seconds: u32,
    /// 0 probes rapidly until the app is ready.
    pub period_seconds: u32,
    pub timeout_seconds: u32,
    pub success_threshold: u32,
    pub failure_threshold: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Action {
    Tcp,
    Http { path: String, headers: Vec<(String, String)>, h2c: bool },
    Grpc { service: String },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum FromHelper {
    State {
        state: InstanceState,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum ToHelper {
    /// No proxy has a request on this pod, or will send one.
    Drained,
    #[serde(other)]
    Unknown,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Pods that are already running use this format with a newer controller.
    #[test]
    fn wire_format_is_fixed() {
        let stopping = FromHelper::State { state: InstanceState::Stopping };
        assert_eq!(serde_json::to_string(&stopping).unwrap(), r#"{"type":"state","state":"stopping"}"#);
        assert_eq!(serde_json::to_string(&ToHelper::Drained).unwrap(), r#"{"type":"drained"}"#);
        assert_eq!(serde_json::from_str::<ToHelper>(r#"{"type":"later","x":1}"#).unwrap(), ToHelper::Unknown);
    }
}
