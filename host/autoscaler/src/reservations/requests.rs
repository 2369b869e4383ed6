//! Reads the requests that a resize can change from a pod's spec, and builds the patch that changes them.

use std::collections::BTreeMap;

use ebb_api::{Entries, quantity::nanos};
use k8s_openapi::api::core::v1::{Container, PodSpec};
use serde_json::{Map, Value, json};

/// By container, and then by resource.
pub type Requests = BTreeMap<String, Entries>;

/// The containers that run for as long as the pod does.
pub fn running(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.containers.iter().chain(spec.init_containers.iter().flatten().filter(|container| is_sidecar(container)))
}

/// The init containers that have ended. A resize cannot change them.
pub fn ended(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    spec.init_containers.iter().flatten().filter(|container| !is_sidecar(container))
}

fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

pub fn request<'a>(container: &'a Container, resource: &str) -> Option<&'a str> {
    Some(&container.resources.as_ref()?.requests.as_ref()?.get(resource)?.0)
}

/// Leaves out a request of zero, and a container with no request.
pub fn of(spec: &PodSpec) -> Requests {
    let of_container = |container: &Container| {
        let requests = ["cpu", "memory"].into_iter().filter_map(|resource| {
            let amount = request(container, resource).filter(|amount| nanos(amount) > Some(0))?;
            Some((resource.to_owned(), amount.to_owned()))
        });
        (container.name.clone(), Entries::from_iter(requests))
    };
    running(spec).map(of_container).filter(|(_, requests)| !requests.is_empty()).collect()
}

/// A strategic merge patch, or `None` if the spec has these requests already.
pub fn patch(spec: &PodSpec, wanted: &Requests) -> Option<Value> {
    let change = |container: &Container| {
        let requests = wanted.get(&container.name)?;
        let differs = requests.iter().any(|(name, amount)| request(container, name).and_then(nanos) != nanos(amount));
        differs.then(|| json!({"name": container.name, "resources": {"requests": requests}}))
    };
    let mut patch = Map::new();
    let init_containers = spec.init_containers.as_deref().unwrap_or_default();
    for (field, containers) in [("containers", &spec.containers[..]), ("initContainers", init_containers)] {
        let changes = Vec::from_iter(containers.iter().filter_map(change));
        patch.extend((!changes.is_empty()).then(|| (field.to_owned(), changes.into())));
    }
    (!patch.is_empty()).then(|| json!({"spec": patch}))
}
