//! Standby, with the default policy.

use std::sync::Arc;

use ebb_api::keys;
use ebb_kube::Environment;
use ebb_testing::{FakeApi, settle};
use serde_json::{Value, json};

use super::harness::Harness;
use crate::tests::objects;

async fn asleep(annotations: &str) -> Harness {
    let mut test = Harness::start(&format!("window=6s {annotations}")).await;
    test.api.patch("Revision", "app", json!({"status": {"standbyMode": "paused"}}));
    test.run_for(12).await;
    assert_eq!((test.replicas(), &test.status()["standby"]["mode"]), (1, &json!("paused")));
    test
}

#[tokio::test(start_paused = true)]
async fn standby_causes_no_write_outlasts_a_leader_and_follows_the_cap() {
    let mut test = asleep("").await;
    let standby = test.status()["standby"].take();
    test.api.take_writes();
    test.lead().await;
    test.run_for(30).await;
    assert_eq!((test.replicas(), &test.status()["standby"]), (1, &standby));
    assert!(!test.api.take_summary().iter().any(|write| write.contains("Deployment")));

    let cap = Some(std::time::Duration::from_secs(20));
    test.context.cluster.config.send_modify(|config| Arc::make_mut(config).autoscaler.standby.max_duration = cap);
    test.run_for(1).await;
    assert_eq!((test.replicas(), &test.status()["standby"]), (0, &json!(null)));
    test.assert_event("StandbyEnded: The pod in standby goes, since no request came in time");
}

/// With no `containerConcurrency`, the woken pod takes every request, so none of them is queued.
#[tokio::test(start_paused = true)]
async fn burst_scales_out_at_once_though_no_request_waits() {
    let mut test = asleep("target=10 target-utilization-percentage=100").await;
    for (in_flight, replicas) in [(1, 1), (25, 3), (50, 5)] {
        test.hold(in_flight);
        test.queue(0).await;
        assert_eq!((test.replicas(), &*test.condition("Active")), (replicas, ": "), "{in_flight} in flight");
    }
}

#[tokio::test(start_paused = true)]
async fn pod_goes_when_a_quota_refuses_a_newer_revision() {
    let test = asleep("").await;
    let (mut revision, mut deployment) = (objects::revision(), objects::deployment(1));
    revision["metadata"]["name"] = "next".into();
    revision["metadata"]["uid"] = "revision-next".into();
    revision["metadata"]["labels"][keys::CONFIGURATION_GENERATION] = "2".into();
    deployment["metadata"]["name"] = "next-deployment".into();
    deployment["metadata"]["labels"] =
        json!({keys::REVISION: "next", keys::REVISION_UID: "revision-next", keys::CONFIGURATION: "shop"});
    test.api.put(revision);
    test.api.put(deployment);
    settle().await;
    assert_eq!(test.replicas(), 1);

    let refusal = json!({"type": "ReplicaFailure", "status": "True", "message": "forbidden: exceeded quota: pods"});
    test.api.patch("Deployment", "next-deployment", json!({"status": {"conditions": [refusal]}}));
    settle().await;
    assert_eq!(test.replicas(), 0);
}

/// With a pod that requests 200m.
async fn about_to_sleep(prepare: impl FnOnce(&FakeApi, &mut Environment)) -> Harness {
    let mut test = Harness::start_with("window=6s", prepare).await;
    test.api.patch("Revision", "app", json!({"status": {"standbyMode": "paused"}}));
    test.run_for(1).await;
    let app = json!({"name": "app", "resources": {"requests": {"cpu": "200m"}}});
    test.api.patch("Pod", "0", json!({"spec": {"containers": [app]}}));
    test
}

fn cpu(test: &Harness) -> Value {
    test.api.get("Pod", "0")["spec"]["containers"][0]["resources"]["requests"]["cpu"].take()
}

fn pod_writes(test: &Harness) -> usize {
    test.api.take_summary().iter().filter(|write| *write == "patch Pod 0").count()
}

#[tokio::test(start_paused = true)]
async fn requests_fall_in_standby_and_a_new_leader_restores_them() {
    let mut test = about_to_sleep(|_, _| {}).await;
    test.run_for(12).await;
    assert_eq!((cpu(&test), pod_writes(&test)), (json!("1m"), 2));
    test.lead().await;
    test.run_for(2).await;
    test.queue(1).await;
    assert_eq!((cpu(&test), pod_writes(&test)), (json!("200m"), 1));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_resized_where_nothing_is_reserved() {
    let mut test = about_to_sleep(|_, environment| environment.capabilities.reserves_resources = false).await;
    test.run_for(12).await;
    assert!(test.condition("Active").starts_with("Standby"));
    assert_eq!(pod_writes(&test), 0);
}

#[tokio::test(start_paused = true)]
async fn refusal_to_shrink_is_reported_and_not_repeated() {
    for (code, expected) in [
        (404, "ResizeUnsupported: The pod in standby still reserves resources, since the cluster has no in-place"),
        (422, "ResizeRefused: The pod in standby still reserves resources, since Kubernetes refuses the resize: no."),
    ] {
        let mut test = about_to_sleep(|_, _| {}).await;
        let original = json!({keys::ORIGINAL_REQUESTS: r#"{"app":{"cpu":"200m"}}"#});
        test.api.patch("Pod", "0", json!({"metadata": {"annotations": original}}));
        test.api.refuse("patch Pod 0", code, "no");
        test.run_for(60).await;
        let condition = test.condition("ReservationReturned");
        assert!(condition.starts_with(expected), "{condition}");
        assert_eq!(pod_writes(&test), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn refusal_to_grow_delays_no_wake_and_is_retried() {
    let mut test = about_to_sleep(|_, _| {}).await;
    test.run_for(12).await;
    test.api.refuse("patch Pod 0", 403, "exceeded quota");
    test.hold(1);
    test.queue(0).await;
    assert_eq!(test.condition("Active"), ": ");
    assert!(test.condition("ReservationRestored").ends_with("exceeded quota."), "{:#}", test.status());
    test.run_for(5).await;
    test.api.stop_refusing();
    test.run_for(10).await;
    assert_eq!((cpu(&test), test.replicas(), &*test.condition("ReservationRestored")), (json!("200m"), 1, ""));
}
