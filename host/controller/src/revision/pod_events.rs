//! Says why a pod's containers have not been created. The kubelet reports some causes, such as a missing volume, only
//! in Events.

use std::{sync::Arc, time::Duration};

use ebb_api::{pod::Pod, status::Condition};
use ebb_kube::Cluster;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
};

use super::health::Health;

/// Events are too many to watch, so they are read this often, and only for an object that is at least this old.
pub const EVENTS_INTERVAL: Duration = Duration::from_secs(10);

/// Returns when to check again.
pub async fn explain_pending_pod(
    cluster: &Cluster,
    pods: &[Arc<Pod>],
    health: &mut Health,
    now: Timestamp,
) -> Option<Duration> {
    if !matches!(&*health.resources.reason, "Deploying" | "ProgressDeadlineExceeded") {
        return None;
    }
    let pod = pods.iter().find(|pod| pod.status.phase == "Pending")?;
    if let Some(cause) = latest_warning(cluster, &pod.metadata, now).await.and_then(|event| event.message) {
        let Condition { status, reason, .. } = &health.resources;
        *health = Health::of_resources(Condition::new(*status, reason, format!("The pod cannot start yet: {cause}")));
    }
    Some(EVENTS_INTERVAL)
}

pub async fn latest_warning(cluster: &Cluster, object: &ObjectMeta, now: Timestamp) -> Option<Event> {
    object.creation_timestamp.as_ref().filter(|created| created.0 <= now - EVENTS_INTERVAL)?;
    let warnings = ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", object.uid.as_ref()?));
    let events = Api::<Event>::namespaced(cluster.client.clone(), object.namespace.as_ref()?).list(&warnings).await;
    events.into_iter().flatten().max_by_key(|event| event.last_timestamp.clone())
}
