//! A core Pod with next to nothing of its spec, which is most of its size.

use std::net::IpAddr;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentCondition},
        core::v1::{self as core, ContainerState, PodCondition},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Resource, ResourceExt};
use serde::Deserialize;

use crate::keys;

/// The name of the helper's container in an app's pod.
pub const HELPER_CONTAINER: &str = "ebb-pod";

/// As the value of `EBB_HELPER_IMAGE`: the controller's own image.
pub const OWN_IMAGE: &str = "auto";

/// The name of the app's port in its pod, whatever the Revision calls that port.
pub const APP_PORT_NAME: &str = "user-port";

/// The reverse proxy that KServe's webhook may add to an app's pod.
pub const KSERVE_AGENT_CONTAINER: &str = "agent";
pub const KSERVE_AGENT_PORT: u16 = 9081;

#[derive(Resource, Clone, Debug, Default, Deserialize)]
#[resource(inherit = core::Pod)]
pub struct Pod {
    pub metadata: ObjectMeta,
    #[serde(default)]
    pub spec: Placement,
    #[serde(default)]
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    pub node_name: Option<Box<str>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    #[serde(rename = "podIP")]
    pub ip: Option<IpAddr>,
    #[serde(rename = "podIPs")]
    pub ips: Vec<PodIp>,
    pub conditions: Vec<PodCondition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct PodIp {
    pub ip: Option<IpAddr>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub image: String,
    /// In the runtime's own form, which may or may not be a digest in a repository.
    #[serde(rename = "imageID")]
    pub image_id: String,
    /// `RUNTIME://ID`.
    #[serde(rename = "containerID")]
    pub container_id: String,
    pub ready: bool,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

impl ContainerStatus {
    pub fn cannot_pull(&self) -> bool {
        self.state.waiting.as_ref().and_then(|waiting| waiting.reason.as_ref()).is_some_and(|it| it.contains("Image"))
    }
}

impl Pod {
    pub fn id(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// One for each IP family, with the primary address first.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        let others = self.status.ips.iter().filter_map(|one| one.ip).filter(|ip| Some(*ip) != self.status.ip);
        self.status.ip.into_iter().chain(others)
    }

    pub fn condition(&self, name: &str) -> Option<&PodCondition> {
        self.status.conditions.iter().find(|condition| condition.type_ == name)
    }

    /// What the scheduler says, if no node fits.
    pub fn why_unschedulable(&self) -> Option<&str> {
        let unscheduled = self.condition("PodScheduled").filter(|it| it.reason.as_deref() == Some("Unschedulable"))?;
        Some(unscheduled.message.as_deref().unwrap_or_default())
    }

    pub fn cannot_pull(&self, image: &str) -> bool {
        self.status.container_statuses.iter().any(|container| container.image == image && container.cannot_pull())
    }

    /// The containers have stopped for good, as after an eviction. Another pod may have the address by now.
    pub fn has_ended(&self) -> bool {
        matches!(self.status.phase.as_str(), "Failed" | "Succeeded")
    }

    /// Being deleted, or ended.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some() || self.has_ended()
    }

    /// Ready according to the kubelet, and not terminating.
    pub fn is_ready(&self) -> bool {
        !self.is_terminating() && self.was_last_seen_ready()
    }

    /// Also true of a pod that is being deleted and still runs.
    pub fn was_last_seen_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// Whether the pod may be sent requests. The helper's announcement is newer than the kubelet's status.
    pub fn is_serving(&self, announced_ready: Option<bool>) -> bool {
        announced_ready.map_or_else(|| self.is_ready(), |ready| ready && !self.is_terminating())
    }

    /// The port for requests: the app's, unless KServe has put its agent in front.
    pub fn serving_port(&self, app_port: u16) -> u16 {
        let has_agent = self.annotations().contains_key(keys::KSERVE_AGENT)
            && self.status.container_statuses.iter().any(|container| container.name == KSERVE_AGENT_CONTAINER);
        if has_agent { KSERVE_AGENT_PORT } else { app_port }
    }

    /// Whether its helper takes requests over TLS.
    pub fn has_tls(&self) -> bool {
        self.annotations().contains_key(keys::INTERNAL_TLS)
    }

    /// Whether this is one of ebb's own pods, of the given kind.
    pub fn is_component(&self, component: &str) -> bool {
        self.labels().get(keys::COMPONENT).is_some_and(|label| label == component)
    }
}

/// Present while a quota or a policy refuses a Deployment's pods.
pub fn replica_failure(deployment: &Deployment) -> Option<&DeploymentCondition> {
    let mut conditions = deployment.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|condition| condition.type_ == "ReplicaFailure" && condition.status == "True")
}
