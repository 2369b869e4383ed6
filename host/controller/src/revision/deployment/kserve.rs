//! Prepares a pod for the agent that KServe's webhook adds, which logs payloads, batches requests and pulls models.
//!
//! The agent is a reverse proxy in front of the app. The proxies send to it once the kubelet reports it ready.

use ebb_api::{pod::KSERVE_AGENT_CONTAINER, serving::Revision};
use k8s_openapi::{
    api::core::v1::{PodSpec, Probe, TCPSocketAction},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::ResourceExt;

/// Any of these annotations makes the webhook add the agent.
const TRIGGERS: [&str; 3] =
    ["internal.serving.kserve.io/logger", "internal.serving.kserve.io/batcher", "internal.serving.kserve.io/agent"];

const TRANSFORMER_CONTAINER: &str = "transformer-container";

/// The webhook leaves a pod alone that already has a container with the agent's name.
pub fn expects_agent(revision: &Revision) -> bool {
    TRIGGERS.iter().any(|key| revision.annotations().contains_key(*key))
        && revision.spec.pod.containers.iter().all(|container| container.name != KSERVE_AGENT_CONTAINER)
}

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
