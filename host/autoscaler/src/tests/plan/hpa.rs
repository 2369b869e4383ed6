//! A policy that hands the revision over to a HorizontalPodAutoscaler.

use ebb_api::status::Condition;
use ebb_plugins::policies::STILL_LOADING;
use ebb_sandbox::autoscaler::{Horizontal, Scale};
use serde_json::json;

use super::case::{Case, check, created, running};

fn on_metric(case: Case, metric: &str, target: Option<f64>, stabilization_seconds: Option<u32>) -> Case {
    case.recommending(|it| {
        it.scale = Scale::Delegate(Horizontal { metric: metric.into(), target, stabilization_seconds })
    })
}

fn delegating(case: Case) -> Case {
    on_metric(case, "cpu", None, None)
}

fn handed_over() -> Case {
    delegating(running(2)).applied()
}

#[test]
fn ebb_starts_the_first_pods_and_then_only_reports_the_count() {
    check([
        (delegating(created()), "status 1 (load) Queued, event Scaled, after 100s"),
        (delegating(running(0)), "replicas 1, HPA from 1, status 1 (load) Queued, event Scaled, idle"),
        (
            delegating(running(1)).annotated("min-scale=3"),
            "replicas 3, HPA from 3, status 3 (load) Active, event Scaled, idle",
        ),
        (delegating(running(2)), "HPA from 1, idle"),
        (handed_over().replicas(3), "HPA from 1, status 3 (load) Active, event Scaled, idle"),
        (handed_over().annotated("min-scale=3"), "HPA from 3, idle"),
        (handed_over().replicas(0), "delete HPA, replicas 1, HPA from 1, status 1 (load) Active, event Scaled, idle"),
    ]);
}

#[test]
fn revision_is_taken_back_only_by_a_policy_that_has_answered() {
    check([
        (handed_over().wants(0), "delete HPA, replicas 0, status 0 (load) NoTraffic, event Scaled, idle"),
        (handed_over().wants(2), "delete HPA, idle"),
        (
            handed_over().routing("reserve", 0),
            "delete HPA, replicas 0, status 0 (no Route uses the revision) NoTraffic, event Scaled, idle",
        ),
        (handed_over().with(|case| case.recommendation = None), "after 2s"),
        (handed_over().wants(0).recommending(|it| it.failure = Some(STILL_LOADING.into())), "after 2s"),
    ]);
}

#[test]
fn hpa_that_cannot_work_is_reported() {
    let inactive = json!({"desiredReplicas": 0, "conditions": [{"type": "ScalingActive", "status": "False"}]});
    check([
        (
            handed_over().with(|case| case.hpa["status"] = inactive),
            "HPA from 1, status 2 (load) Active, MetricUnavailable, event MetricUnavailable, after 10s",
        ),
        (
            delegating(running(2)).with(|case| case.state.hpa_refusal = Some(Condition::failed("Refused", ""))),
            "HPA from 1, status 2 (load) Active, Refused, event Refused, after 10s",
        ),
    ]);
}

#[test]
fn hpa_scales_on_the_apps_container_within_the_bounds() {
    let of_app = |name, target| json!({"type": "ContainerResource", "containerResource": {"name": name, "container": "user-container", "target": target}});
    let average = |value| json!({"type": "AverageValue", "averageValue": value});
    for (metric, target, expected) in [
        ("cpu", None, of_app("cpu", json!({"type": "Utilization", "averageUtilization": 80}))),
        ("memory", Some(99.5), of_app("memory", average("100Mi"))),
        ("files", Some(0.5), json!({"type": "Pods", "pods": {"metric": {"name": "files"}, "target": average("500m")}})),
    ] {
        let case = on_metric(running(2).annotated("max-scale=5"), metric, target, Some(60)).applied();
        let window = json!({"stabilizationWindowSeconds": 60});
        let spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app-deployment"},
            "minReplicas": 1, "maxReplicas": 5, "metrics": [expected], "behavior": {"scaleUp": window, "scaleDown": window},
        });
        assert_eq!(case.hpa["spec"], spec);
        assert_eq!(case.hpa["metadata"]["ownerReferences"][0]["uid"], "podautoscaler-app");
    }
}
