//! What the controller passes to the container that serves a component.

use k8s_openapi::api::core::v1::Container;
use serde::{Deserialize, Serialize};

use super::AllowedHosts;
use crate::{Entries, keys, quantity, serving::RevisionSpec};

const DEFAULT_MEMORY_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    pub image: String,
    pub port: u16,
    /// For all of a pod's requests together.
    pub memory_bytes: u64,
    /// For each instance, in thousandths of a core. A pod on Kubernetes has none, because the kernel limits it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_millis: Option<u32>,
    pub timeout_seconds: u64,
    #[serde(flatten)]
    pub allowed_hosts: AllowedHosts,
    /// Where volumes are mounted.
    pub folders: Vec<String>,
}

impl Settings {
    pub fn cpu_millis_of(container: &Container) -> Option<u32> {
        quantity::limit(container, "cpu").map(|nanos| nanos.div_ceil(1_000_000).try_into().unwrap_or(u32::MAX))
    }

    pub fn of(spec: &RevisionSpec, annotations: &Entries, image: &str) -> Self {
        let mounts = spec.pod.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
        let limit = spec.pod.containers.first().and_then(|container| quantity::limit(container, "memory"));
        Self {
            image: image.into(),
            port: spec.port(),
            memory_bytes: limit.map_or(DEFAULT_MEMORY_BYTES, quantity::whole),
            cpu_millis: spec.pod.containers.first().and_then(Self::cpu_millis_of),
            timeout_seconds: spec.timeout().unsigned_abs(),
            allowed_hosts: annotations.get(keys::ALLOWED_HOSTS).and_then(|list| list.parse().ok()).unwrap_or_default(),
            folders: mounts.map(|mount| mount.mount_path.clone()).collect(),
        }
    }
}
