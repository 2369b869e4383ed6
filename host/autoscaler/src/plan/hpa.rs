//! Hands a revision over to a Kubernetes HorizontalPodAutoscaler.

use ebb_api::{Entries, status::Condition};
use ebb_kube::owners::child_of;
use ebb_policy::Constraints;
use ebb_sandbox::autoscaler::Horizontal;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use kube::ResourceExt;
use serde_json::json;

use crate::{queries::METRIC_UNAVAILABLE, snapshot::Snapshot};

pub struct Delegation {
    /// What the policy wants the HorizontalPodAutoscaler to scale on.
    policy_spec: Horizontal,
    min_replicas: u32,
    /// The count that the HorizontalPodAutoscaler has chosen, or that it starts from.
    pub count: u32,
    /// Whether ebb must set `count` itself. Kubernetes never scales a Deployment up from zero.
    pub starts_first_pods: bool,
}

impl Delegation {
    pub fn new(snapshot: &Snapshot, constraints: &Constraints, policy_spec: Horizontal) -> Self {
        let (min_replicas, replicas) = (constraints.floor().max(1), snapshot.target.desired());
        let starts_first_pods =
            replicas.is_some_and(|replicas| replicas == 0 || (replicas < min_replicas && snapshot.hpa.is_none()));
        let count = replicas.filter(|_| !starts_first_pods).unwrap_or(min_replicas);
        Self { policy_spec, min_replicas, count, starts_first_pods }
    }

    pub fn build(&self, snapshot: &Snapshot) -> serde_json::Result<HorizontalPodAutoscaler> {
        let (autoscaler, spec) = (&*snapshot.autoscaler, &snapshot.revision.spec);
        let container = spec.pod.containers.get(spec.serving_index()).map(|container| &container.name);
        let average = |value: String| json!({"type": "AverageValue", "averageValue": value});
        // The helper's use of resources says nothing about the app's load.
        let of_app = |name, target| json!({"type": "ContainerResource", "containerResource": {"name": name, "container": container, "target": target}});
        let metric = match (self.policy_spec.metric.as_str(), self.policy_spec.target) {
            // Kubernetes' own default.
            ("cpu", target) => of_app(
                "cpu",
                json!({"type": "Utilization", "averageUtilization": target.unwrap_or(80.0).ceil() as i32}),
            ),
            ("memory", target) => of_app("memory", average(format!("{}Mi", target.unwrap_or(0.0).ceil() as i32))),
            (name, target) => {
                let target = average(format!("{}m", (target.unwrap_or(0.0) * 1000.0).ceil() as i64));
                json!({"type": "Pods", "pods": {"metric": {"name": name}, "target": target}})
            }
        };
        let window = self
            .policy_spec
            .stabilization_seconds
            .map(|seconds| json!({"stabilizationWindowSeconds": seconds.min(3600)}));
        serde_json::from_value(json!({
            "metadata": child_of(autoscaler, &snapshot.key.name, autoscaler.labels().clone(), Entries::new()),
            "spec": {
                "scaleTargetRef": autoscaler.spec.scale_target_ref,
                "minReplicas": self.min_replicas,
                "maxReplicas": snapshot.bounds.max.unwrap_or(i32::MAX.unsigned_abs()),
                "metrics": [metric],
                "behavior": window.map(|window| json!({"scaleUp": window, "scaleDown": window})),
            },
        }))
    }

    /// Present while the HorizontalPodAutoscaler says that it cannot read its metric.
    pub fn metric_failure(snapshot: &Snapshot) -> Option<Condition> {
        let hpa = snapshot.hpa.as_ref().filter(|_| snapshot.target.exists())?;
        let mut conditions = hpa.status.as_ref()?.conditions.iter().flatten();
        let inactive =
            conditions.find(|condition| condition.type_ == "ScalingActive" && condition.status == "False")?;
        let message = format!(
            "The HorizontalPodAutoscaler cannot scale: {}. It needs a metrics API, and for cpu a request on the container.",
            inactive.message.as_deref().unwrap_or_default()
        );
        Some(Condition::failed(METRIC_UNAVAILABLE, message))
    }
}
