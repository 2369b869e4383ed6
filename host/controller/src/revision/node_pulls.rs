//! Pins the images whose registry only the nodes can use, as on EKS, GKE and AKS.
//!
//! The first pod pulls such an image by its tag, and the Revision is pinned to the digest that this pod reports. That
//! changes the pod template once, so the Deployment replaces the pod. A pod that kept the tag would pull it again at
//! each restart of its container, and so could come to run other code.

mod image_id;

use std::collections::BTreeMap;

use ebb_api::{
    autoscaling::SCALE_TARGET_INITIALIZED,
    serving::{Revision, RevisionStatus},
    status::{Condition, ConditionStatus, HasConditions},
};
use ebb_kube::{Cluster, Key};
use ebb_registry::Digests;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::PodSpec;
use kube::ResourceExt;
use serde_json::json;

/// An info condition, present only if an image was left to the nodes.
const IMAGES_PINNED: &str = "ImagesPinned";

/// In the status: what [`unpinned`] returns.
const UNPINNED: &str = "ebb.dev/unpinned";

/// The containers that run by their tag for want of a digest, each with the cause for which ebb's lookup failed.
pub fn unpinned(status: &RevisionStatus) -> BTreeMap<String, String> {
    status.common.annotations.get(UNPINNED).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Whether an image is left to the nodes, and no pod has reported on it yet.
pub fn awaits_pod(status: &RevisionStatus) -> bool {
    status.common.find(IMAGES_PINNED).is_some_and(|named| named.condition.status == ConditionStatus::Unknown)
}

/// A node may have an older image under the tag, or one that another tenant has pulled. A pull rules out both.
pub fn pull_afresh(pod: &mut PodSpec, status: &RevisionStatus) {
    let unpinned = unpinned(status);
    let containers = pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten());
    for container in containers.filter(|container| unpinned.contains_key(&container.name)) {
        container.image = container.image.as_deref().map(ebb_api::image::qualify);
        container.image_pull_policy = Some("Always".into());
    }
}

/// A later lookup, as after a pull secret was added, counts only for the containers that are still unpinned.
pub fn record_lookup(found: Digests, status: &mut RevisionStatus, now: Timestamp) {
    let Digests { containers, init_containers, mut left_to_nodes, .. } = found;
    if status.container_statuses.is_empty() {
        (status.container_statuses, status.init_container_statuses) = (containers, init_containers);
    } else {
        let earlier = unpinned(status);
        left_to_nodes.retain(|name, _| earlier.contains_key(name));
        // What a pod has reported stands until a lookup pins something.
        if left_to_nodes.len() == earlier.len() && !awaits_pod(status) {
            return;
        }
        for container in containers.into_iter().chain(init_containers).filter(|it| earlier.contains_key(&it.name)) {
            set_digest(status, &container.name, container.image_digest);
        }
    }
    let condition = left_to_nodes.values().next().map(|cause| {
        Condition::waiting("AwaitingPod", format!("The first pod will pull the tag and report its digest: {cause}"))
    });
    store(status, &left_to_nodes, condition, now);
}

/// Takes the digests from the oldest ready pods that report ones that can be trusted.
pub fn pin_from_pods(cluster: &Cluster, revision: &Revision, status: &mut RevisionStatus, now: Timestamp) {
    let mut unpinned = unpinned(status);
    // Before that, a replacement that finds no room beside the first pods would make the Revision fail.
    let is_initialized = || {
        cluster.autoscalers.get(&Key::of(revision)).is_some_and(|it| it.condition(SCALE_TARGET_INITIALIZED).is_true())
    };
    if unpinned.is_empty() || !is_initialized() {
        return;
    }
    // A ready pod has pulled every image, so all containers are pinned in one change of the template.
    let mut pods = cluster.pods_of(revision);
    pods.retain(|pod| pod.is_ready());
    pods.sort_by_key(|pod| (pod.creation_timestamp(), pod.name_any()));
    if pods.is_empty() {
        return;
    }
    let (spec, mut doubts) = (&revision.spec.pod, Vec::new());
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        let (name, image) = (&container.name, container.image.as_deref().unwrap_or_default());
        let reports =
            pods.iter().flat_map(|it| it.status.container_statuses.iter().chain(&it.status.init_container_statuses));
        let reports = reports.filter(|report| report.name == *name && unpinned.contains_key(name));
        match reports.map(|report| image_id::pinned_image(image, report)).min_by_key(Result::is_err) {
            Some(Ok(pinned)) => {
                set_digest(status, name, Some(pinned));
                unpinned.remove(name);
            }
            Some(Err(doubt)) => doubts.push(format!("For {image:?}, {doubt}.")),
            None => {}
        }
    }
    let condition = match unpinned.values().next() {
        None => Condition::new(ConditionStatus::True, "ReportedByPod", "ebb could not ask the registry itself."),
        Some(cause) => Condition::failed(
            "NotPinned",
            format!(
                "The Revision is not pinned: each pod pulls the tag, which may move. {} Name the image by its digest, \
                 or let ebb look it up: {cause}",
                doubts.join(" ")
            ),
        ),
    };
    store(status, &unpinned, Some(condition), now);
}

fn set_digest(status: &mut RevisionStatus, container: &str, digest: Option<String>) {
    let mut statuses = status.container_statuses.iter_mut().chain(&mut status.init_container_statuses);
    if let Some(found) = statuses.find(|status| status.name == container) {
        found.image_digest = digest;
    }
}

fn store(status: &mut RevisionStatus, unpinned: &BTreeMap<String, String>, state: Option<Condition>, now: Timestamp) {
    match unpinned.is_empty() {
        true => status.common.annotations.remove(UNPINNED),
        false => status.common.annotations.insert(UNPINNED.into(), json!(unpinned).to_string()),
    };
    status.common.set_info_condition(IMAGES_PINNED, state, now);
}
