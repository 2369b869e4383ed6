//! Prepares a pod for the agent that KServe's webhook adds, which logs payloads, batches requests and pulls models.
//!
//! The agent is a reverse proxy in front of the app. The proxies send to it once the kubelet reports it ready.

use k8s_openapi::{
    api::core::v1::{PodSpec, Probe, TCPSocketAction},
    apimachinery::pkg::util::intstr::IntOrString,
};

const TRANSFORMER_CONTAINER: &str = "transformer-container";

/// The agent exits unless the webhook finds it an HTTP or TCP readiness probe, in the transformer or else the first
/// container. The helper has usually taken that probe.
pub fn provide_probe(pod: &mut PodSpec, app_port: u16) {
    let index = pod.containers.iter().position(|container| container.name == TRANSFORMER_CONTAINER).unwrap_or(0);
    if let Some(container) = pod.containers.get_mut(index) {
        container.readiness_probe.get_or_insert_with(|| Probe {
            tcp_socket: Some(TCPSocketAction { port: IntOrString::Int(app_port.into()), host: None }),
            period_seconds: Some(1),
            ..Probe::default()
        });
    }
}
