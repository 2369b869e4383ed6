//! What keeps a revision's pods from standing by.

use std::path::Path;

use super::revision::RevisionSpec;
use crate::{
    Entries,
    standby::{LAUNCHER_DIRECTORY, LAUNCHER_VOLUME, WAKE_PORT},
};

impl RevisionSpec {
    /// Why the pods of such a revision cannot stand by, as the end of a sentence.
    pub fn standby_obstacle(&self, annotations: &Entries) -> Option<String> {
        let pod = &self.pod;
        let mut mounts = pod.containers.iter().flat_map(|container| container.volume_mounts.iter().flatten());
        Some(if self.is_wasm() {
            "a Wasm component is no process to pause or stop".into()
        } else if pod.host_pid == Some(true) || pod.host_network == Some(true) {
            "with hostPID or hostNetwork, the pod's processes and ports are not its own".into()
        } else if self.expects_kserve_agent(annotations) {
            "KServe's agent would take a sleeping app for a broken one".into()
        } else if self.port() == WAKE_PORT {
            format!("the pod helper needs port {WAKE_PORT}, on which the app listens")
        } else if pod.volumes.iter().flatten().any(|volume| volume.name == LAUNCHER_VOLUME) {
            format!("ebb needs the name of the volume {LAUNCHER_VOLUME:?}")
        } else if mounts.any(|mount| Path::new(&mount.mount_path).starts_with(LAUNCHER_DIRECTORY)) {
            format!("ebb needs {LAUNCHER_DIRECTORY}, where a volume is mounted")
        } else {
            return None;
        })
    }
}
