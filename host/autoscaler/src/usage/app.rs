//! The containers that count as the app: those of the Revision, and not the helper or one that a webhook has added.

use ebb_api::quantity::{limit, nanos, whole};
use k8s_openapi::api::core::v1::{Container, PodSpec};

use crate::reservations::{request, running};

pub fn names(spec: &PodSpec) -> Vec<&str> {
    running(spec).map(|container| &*container.name).collect()
}

pub fn cpu_request(spec: &PodSpec) -> Option<f64> {
    total_request(spec, "cpu").map(|nanos| nanos as f64 / 1e9)
}

pub fn memory_request(spec: &PodSpec) -> Option<u64> {
    total_request(spec, "memory").map(whole)
}

/// In billionths, and never zero, since a policy divides by it. Kubernetes takes a limit for a missing request.
fn total_request(spec: &PodSpec, resource: &str) -> Option<u128> {
    let of = |container: &Container| request(container, resource).map_or_else(|| limit(container, resource), nanos);
    Some(running(spec).filter_map(of).fold(0, u128::saturating_add)).filter(|total| *total > 0)
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn requests_add_up_over_the_containers_that_keep_running() {
        let container = |name, resources| json!({"name": name, "resources": resources});
        let mut sidecar = container("sidecar", json!({"limits": {"cpu": "250m"}}));
        sidecar["restartPolicy"] = "Always".into();
        let app = container(
            "app",
            json!({"requests": {"cpu": "500m", "memory": "0"}, "limits": {"cpu": "2", "memory": "1Gi"}}),
        );
        let init = container("init", json!({"requests": {"cpu": "8", "memory": "1Gi"}}));
        let spec =
            from_value(json!({"containers": [app, {"name": "bare"}], "initContainers": [init, sidecar]})).unwrap();
        assert_eq!(names(&spec), ["app", "bare", "sidecar"]);
        assert_eq!((cpu_request(&spec), memory_request(&spec)), (Some(0.75), None));
    }
}
