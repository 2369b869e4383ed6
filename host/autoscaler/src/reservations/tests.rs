use ebb_api::standby::Mode::{self, Paused, Stopped};
use k8s_openapi::api::core::v1::{LimitRange, Pod, PodSpec};
use serde_json::{Value, from_value, json};

use super::{lowering, requests};

fn container(name: &str, cpu: &str, memory: &str) -> Value {
    json!({"name": name, "resources": {"requests": {"cpu": cpu, "memory": memory}}})
}

/// An app with limits, a helper with less memory than a standby leaves, and a container that requests nothing.
fn spec() -> Value {
    let mut app = container("app", "0.5", "256Mi");
    app["resources"]["limits"] = json!({"cpu": "2007m", "memory": "1G"});
    json!({"containers": [app, container("helper", "25m", "4Mi"), {"name": "free"}]})
}

/// As in `app 1m 8Mi, helper 1m 4Mi: LimitRange`.
fn lowered(spec: Value, mode: Mode, rules: Value) -> String {
    let spec: PodSpec = from_value(spec).unwrap();
    let range: LimitRange = from_value(json!({"spec": {"limits": rules}})).unwrap();
    let (requests, problem) = lowering::lower(&spec, &requests::of(&spec), mode, &[range]);
    let containers = requests.iter().map(|(name, it)| format!("{name} {} {}", it["cpu"], it["memory"]));
    Vec::from_iter(containers).join(", ") + &problem.map(|it| format!(": {}", it.reason)).unwrap_or_default()
}

#[test]
fn requests_fall_as_far_as_the_mode_and_a_limit_range_allow() {
    let ratio = |kind, cpu| json!([{"type": kind, "maxLimitRequestRatio": {"cpu": cpu, "memory": "10"}}]);
    let min = |kind, cpu| json!([{"type": kind, "min": {"cpu": cpu, "memory": "4Mi"}}]);
    for (mode, rules, expected) in [
        (Paused, json!([]), "app 1m 256Mi, helper 1m 4Mi"),
        (Stopped, json!([]), "app 1m 8Mi, helper 1m 4Mi"),
        (Stopped, min("Container", "1m"), "app 1m 8Mi, helper 1m 4Mi"),
        (Stopped, min("Container", "50m"), "app 50m 8Mi, helper 25m 4Mi: LimitRange"),
        (Paused, min("Pod", "510m"), "app 0.5 256Mi, helper 10m 4Mi: LimitRange"),
        (Stopped, ratio("Container", "10"), "app 201m 96Mi, helper 1m 4Mi: LimitRange"),
        (Stopped, ratio("Pod", "10"), "app 200m 92Mi, helper 1m 4Mi: LimitRange"),
        // 2007 / 250 * 1000 is above 8028 in floating point.
        (Paused, ratio("Container", "8.028"), "app 251m 256Mi, helper 1m 4Mi: LimitRange"),
    ] {
        assert_eq!(lowered(spec(), mode, rules.clone()), expected, "{mode} {rules}");
    }
}

#[test]
fn container_that_cannot_be_resized_is_named() {
    let (mut restarting, mut with_init, mut with_sidecar) = (spec(), spec(), spec());
    restarting["containers"][0]["resizePolicy"] =
        json!([{"resourceName": "memory", "restartPolicy": "RestartContainer"}]);
    with_init["initContainers"] = json!([container("setup", "100m", "1Mi")]);
    with_sidecar["initContainers"] = json!([container("mesh", "100m", "1Mi")]);
    with_sidecar["initContainers"][0]["restartPolicy"] = "Always".into();
    for (spec, expected) in [
        (restarting, "app 1m 256Mi, helper 1m 4Mi: ResizePolicy"),
        (with_init, "app 1m 8Mi, helper 1m 4Mi: InitContainer"),
        (with_sidecar, "app 1m 8Mi, helper 1m 4Mi, mesh 1m 1Mi"),
    ] {
        assert_eq!(lowered(spec, Stopped, json!([])), expected);
    }
}

#[test]
fn guaranteed_pod_and_one_with_shared_resources_are_left_alone() {
    for (resources, class, expected) in [
        (json!({}), "Burstable", None),
        (json!(null), "Guaranteed", Some("Guaranteed")),
        (json!({"limits": {"cpu": "1"}}), "Burstable", Some("PodLevelResources")),
    ] {
        let pod = json!({"spec": {"containers": [], "resources": resources}, "status": {"qosClass": class}});
        let pod: Pod = from_value(pod).unwrap();
        assert_eq!(lowering::obstacle(&pod).map(|it| it.reason).as_deref(), expected);
    }
}

#[test]
fn patch_has_only_requests_and_only_the_containers_that_change() {
    let spec: PodSpec = from_value(spec()).unwrap();
    let mut wanted = requests::of(&spec);
    wanted.get_mut("app").unwrap().insert("cpu".into(), "500m".into());
    assert_eq!(requests::patch(&spec, &wanted), None);
    wanted.get_mut("app").unwrap().insert("cpu".into(), "1m".into());
    assert_eq!(
        requests::patch(&spec, &wanted),
        Some(json!({"spec": {"containers": [container("app", "1m", "256Mi")]}}))
    );
}
