//! Says why a pod's containers have not been made. The kubelet tells that, as of a missing volume, only in events.

use std::{sync::Arc, time::Duration};

use ebb_api::{pod::Pod, status::Verdict};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Event;
use kube::{Api, ResourceExt, api::ListParams};

use super::diagnosis::Health;
use crate::cluster::Cluster;

/// A pod that is younger is only starting. Events are not watched, so this is also how often they are read.
const PATIENCE: SignedDuration = SignedDuration::from_secs(10);

/// Returns when to look again.
pub async fn explain(cluster: &Cluster, pods: &[Arc<Pod>], health: &mut Health, now: Timestamp) -> Option<Duration> {
    if !matches!(&*health.resources.reason, "Deploying" | "ProgressDeadlineExceeded") {
        return None;
    }
    let pod = pods.iter().find(|pod| pod.status.phase == "Pending")?;
    if pod.creation_timestamp().is_some_and(|created| now.duration_since(created.0) >= PATIENCE) {
        let warnings = ListParams::default().fields(&format!("involvedObject.uid={},type=Warning", pod.id()));
        let events = Api::<Event>::namespaced(cluster.client.clone(), &pod.namespace()?).list(&warnings).await;
        let latest = events.into_iter().flatten().max_by_key(|event| event.last_timestamp.clone());
        if let Some(cause) = latest.and_then(|event| event.message) {
            let Verdict { status, reason, .. } = &health.resources;
            *health = Health::short_of(Verdict::new(*status, reason, format!("The pod cannot start yet: {cause}")));
        }
    }
    Some(PATIENCE.unsigned_abs())
}
