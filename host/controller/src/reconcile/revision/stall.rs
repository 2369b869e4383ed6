//! Says why a pod's containers have not been made. The kubelet tells that, as of a missing volume, only in events.

use std::{sync::Arc, time::Duration};

use ebb_api::{pod::Pod, status::Condition};
use ebb_kube::Cluster;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::{
    Api,
    api::{ListParams, ObjectMeta},
};

use super::diagnosis::Health;

/// A pod that is younger is only starting. Events are not watched, so this is also how often they are read.
pub const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// Returns when to look again.
pub async fn explain(cluster: &Cluster, pods: &[Arc<Pod>], health: &mut Health, now: Timestamp) -> Option<Duration> {
    if !matches!(&*health.resources.reason, "Deploying" | "ProgressDeadlineExceeded") {
        return None;
    }
    let pod = pods.iter().find(|pod| pod.status.phase == "Pending")?;
    if let Some(cause) = latest_warning(cluster, &pod.metadata, now).await.and_then(|event| event.message) {
        let Condition { status, reason, .. } = &health.resources;
        *health = Health::short_of(Condition::new(*status, reason, format!("The pod cannot start yet: {cause}")));
    }
    Some(PATIENCE.unsigned_abs())
}

pub async fn latest_warning(cluster: &Cluster, object: &ObjectMeta, now: Timestamp) -> Option<Event> {
    object.creation_timestamp.as_ref().filter(|created| now.duration_since(created.0) >= PATIENCE)?;
    let warnings = ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", object.uid.as_ref()?));
    let events = Api::<Event>::namespaced(cluster.client.clone(), object.namespace.as_ref()?).list(&warnings).await;
    events.into_iter().flatten().max_by_key(|event| event.last_timestamp.clone())
}
