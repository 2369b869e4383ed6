//! Hands a revision to a Kubernetes HorizontalPodAutoscaler, and takes it back. While one exists, it alone sets replicas.

use std::sync::Arc;

use ebb_api::{Entries, status::Condition};
use ebb_kube::{
    Cluster,
    owners::{child_of, is_child},
};
use ebb_link_server::ObservedLoad;
use ebb_policy::Situation;
use ebb_sandbox::autoscaler::Horizontal;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use serde_json::json;

use super::{Autoscaler, snapshot::Snapshot};

/// Returns the count that it has chosen, and what keeps it from choosing.
pub async fn hand_over(
    scaler: &Autoscaler,
    snapshot: &Snapshot,
    situation: &Situation,
    wanted: &Horizontal,
) -> anyhow::Result<(u32, Option<Condition>)> {
    let (cluster, floor) = (&scaler.context.cluster, situation.floor().max(1));
    // The Deployment is made once a pod is wanted.
    let Some(mut count) = snapshot.replicas() else { return Ok((floor, None)) };
    // Kubernetes never scales a Deployment up from zero.
    if count == 0 || (count < floor && existing(cluster, snapshot).is_none()) {
        take_back(cluster, snapshot).await?;
        scaler.resize(snapshot, floor, &ObservedLoad::default()).await?;
        count = floor;
    }
    let applied = cluster.hpas.apply_child(build(snapshot, floor, wanted)?).await?;
    Ok((count, applied.map_or_else(Some, |horizontal| trouble(&horizontal))))
}

pub async fn take_back(cluster: &Cluster, snapshot: &Snapshot) -> kube::Result<()> {
    match existing(cluster, snapshot) {
        Some(horizontal) => cluster.hpas.delete(&*horizontal).await,
        None => Ok(()),
    }
}

pub fn existing(cluster: &Cluster, snapshot: &Snapshot) -> Option<Arc<HorizontalPodAutoscaler>> {
    cluster.hpas.get(&snapshot.key).filter(|horizontal| is_child(&**horizontal, &*snapshot.autoscaler))
}

fn build(snapshot: &Snapshot, floor: u32, wanted: &Horizontal) -> serde_json::Result<HorizontalPodAutoscaler> {
    let (autoscaler, spec) = (&*snapshot.autoscaler, &snapshot.revision.spec);
    let container = spec.pod.containers.get(spec.serving_index()).map(|container| &container.name);
    let average = |value: String| json!({"type": "AverageValue", "averageValue": value});
    // The helper's use of resources says nothing about the app's load.
    let of_app = |name, target| json!({"type": "ContainerResource", "containerResource": {"name": name, "container": container, "target": target}});
    let metric = match (wanted.metric.as_str(), wanted.target) {
        // Kubernetes' own default.
        ("cpu", target) => {
            of_app("cpu", json!({"type": "Utilization", "averageUtilization": target.unwrap_or(80.0).ceil() as i32}))
        }
        ("memory", target) => of_app("memory", average(format!("{}Mi", target.unwrap_or(0.0).ceil() as i32))),
        (name, target) => {
            let target = average(format!("{}m", (target.unwrap_or(0.0) * 1000.0).ceil() as i64));
            json!({"type": "Pods", "pods": {"metric": {"name": name}, "target": target}})
        }
    };
    let window = wanted.stabilization_seconds.map(|seconds| json!({"stabilizationWindowSeconds": seconds.min(3600)}));
    serde_json::from_value(json!({
        "metadata": child_of(autoscaler, &snapshot.key.name, autoscaler.labels().clone(), Entries::new()),
        "spec": {
            "scaleTargetRef": autoscaler.spec.scale_target_ref,
            "minReplicas": floor,
            "maxReplicas": snapshot.bounds.max.unwrap_or(i32::MAX.unsigned_abs()),
            "metrics": [metric],
            "behavior": window.map(|window| json!({"scaleUp": window, "scaleDown": window})),
        },
    }))
}

fn trouble(horizontal: &HorizontalPodAutoscaler) -> Option<Condition> {
    let mut conditions = horizontal.status.as_ref()?.conditions.iter().flatten();
    let stuck = conditions.find(|condition| condition.type_ == "ScalingActive" && condition.status == "False")?;
    let message = format!(
        "The HorizontalPodAutoscaler cannot scale: {}. It needs a metrics API, and for cpu a request on the container.",
        stuck.message.as_deref().unwrap_or_default()
    );
    Some(Condition::failed(super::metrics::UNAVAILABLE, message))
}
