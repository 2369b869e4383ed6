//! What a pod cannot have when its image is a component.

use k8s_openapi::api::core::v1::PodSpec;

use crate::{faults::Path, quantity, wasm::Source};

pub fn check(pod: &PodSpec, path: &Path) {
    let forbid = |is_present: bool, path: Path| {
        if is_present {
            path.refuse("is not supported with runtimeClassName: wasm; remove it");
        }
    };
    forbid(pod.containers.len() > 1, path.field("containers").at(1));
    forbid(pod.init_containers.iter().flatten().next().is_some(), path.field("initContainers"));
    let (Some(container), path) = (pod.containers.first(), path.field("containers").at(0)) else { return };

    if let Some(image) = container.image.as_ref().filter(|image| !image.is_empty())
        && let Err(expected) = image.parse::<Source>()
    {
        path.field("image").expected(expected, image);
    }
    if quantity::limit(container, "memory").is_some_and(|limit| quantity::whole(limit) < 1 << 20) {
        path.field("resources.limits.memory").refuse("must be at least 1Mi; note that 128m is not 128Mi");
    }
    for (name, words) in [("command", &container.command), ("args", &container.args)] {
        forbid(words.iter().flatten().next().is_some(), path.field(name));
    }
    for (name, probe) in [
        ("readinessProbe", &container.readiness_probe),
        ("livenessProbe", &container.liveness_probe),
        ("startupProbe", &container.startup_probe),
    ] {
        forbid(probe.as_ref().is_some_and(|probe| probe.exec.is_some()), path.field(name).field("exec"));
    }
    for (path, mount) in path.each("volumeMounts", &container.volume_mounts) {
        forbid(mount.sub_path.as_ref().is_some_and(|part| !part.is_empty()), path.field("subPath"));
    }
}
