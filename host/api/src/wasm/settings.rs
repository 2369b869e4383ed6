//! What the controller passes to the container that serves a component.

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
    pub timeout_seconds: u64,
    #[serde(flatten)]
    pub allowed_hosts: AllowedHosts,
    /// Where volumes are mounted.
    pub folders: Vec<String>,
}

impl Settings {
    pub fn of(spec: &RevisionSpec, annotations: &Entries, image: &str) -> Self {
        let mounts = spec.pod.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
        let limit = spec.pod.containers.first().and_then(|container| quantity::limit(container, "memory"));
        Self {
            image: image.into(),
            port: spec.port(),
            memory_bytes: limit.map_or(DEFAULT_MEMORY_BYTES, quantity::whole),
            timeout_seconds: spec.timeout().unsigned_abs(),
            allowed_hosts: annotations.get(keys::ALLOWED_HOSTS).and_then(|list| list.parse().ok()).unwrap_or_default(),
            folders: mounts.map(|mount| mount.mount_path.clone()).collect(),
        }
    }
}
