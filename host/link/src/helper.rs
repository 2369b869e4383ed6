//! The settings of a pod's helper, and its messages to and from the controller.

use std::{env, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{Credentials, Error, InstanceState, standby::Order};

/// The helper's port, for the kubelet.
pub const PORT: u16 = 8022;
pub const READY_PATH: &str = "/ready";
pub const STARTED_PATH: &str = "/started";
pub const DRAIN_PATH: &str = "/drain";
/// Followed by a position in [`Standby::probes`].
pub const PROBE_PATH: &str = "/probes/";

/// The variables that configure a helper: [`Settings`] as JSON, and the pod's identity from the downward API.
pub const SETTINGS_VARIABLE: &str = "EBB_POD_SETTINGS";
pub const NAME_VARIABLE: &str = "EBB_POD_NAME";
pub const ADDRESS_VARIABLE: &str = "EBB_POD_IP";

/// The variables with the helper's [`Credentials`], in the order of their entries in a Secret.
pub const CREDENTIAL_VARIABLES: [&str; 3] = ["EBB_POD_CERTIFICATE", "EBB_POD_KEY", "EBB_POD_ROOTS"];

/// Reads a variable that the controller gives to a helper or a runner.
pub fn variable(name: &'static str) -> Result<String, Error> {
    env::var(name).map_err(|_| Error::NotSet(name))
}

pub fn credentials_from_environment() -> Result<Credentials, Error> {
    let [chain, key, roots] = CREDENTIAL_VARIABLES.map(variable);
    Ok(Credentials { chain: chain?, key: key?, roots: roots? })
}

/// With `system-internal-tls`, the proxies send requests to one of these. The first is Knative's.
pub const TLS_PORTS: [u16; 2] = [8112, 8113];

/// The port at which a helper takes TLS for the port `plain`, which is the app's or that of KServe's agent.
pub fn tls_port(plain: u16, app_port: u16) -> u16 {
    TLS_PORTS[usize::from(plain != app_port || plain == TLS_PORTS[0])]
}

/// A helper repeats its state this often, so that the loss of its node is noticed.
pub const HEARTBEAT: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// `HOST:PORT`.
    pub controller: String,
    pub namespace: String,
    pub revision_uid: String,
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
    /// Each port on which the helper takes the proxies' TLS, with the pod's port that it relays to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tls_relays: Vec<(u16, u16)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standby: Option<Standby>,
}

/// For a pod that can stand by. Where the node does the helper's job, only `stops` counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Standby {
    /// Whether the app ends, or is only paused.
    pub stops: bool,
    /// For the proxies' holds.
    pub port: u16,
    /// For the launchers.
    pub socket: String,
    /// The names of the containers, each of which has a launcher. The one that takes requests comes first.
    pub containers: Vec<String>,
    /// The probes that the kubelet would run against the app. It asks the helper, which knows when the app sleeps.
    pub probes: Vec<KubeletProbe>,
    /// How long a stopped app may take to start before it counts as not ready.
    pub start_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KubeletProbe {
    pub container: String,
    pub is_liveness: bool,
    pub kind: ProbeKind,
    /// For an exec probe, only its timeout counts.
    pub probe: Probe,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ProbeKind {
    Plain,
    Https,
    /// The container's launcher has the command.
    Exec,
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
    /// Sent when the link opens, and at each change.
    Standby { order: Order },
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
