//! Standby, with the default policy.

use std::sync::Arc;

use ebb_api::keys;
use ebb_testing::settle;
use serde_json::json;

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
