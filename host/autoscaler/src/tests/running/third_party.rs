//! A policy from a Plugin decides within the bounds, and hurts nothing when it misbehaves.

use ebb_policy::Recording;
use ebb_testing::at;
use serde_json::{Value, json};

use super::harness::Harness;
use crate::tests::objects::{NAMESPACE, scaling_annotations};

const FAILED: &str = "PolicyFailed: The policy faulty failed, so the default policy decides: ";

#[tokio::test(start_paused = true)]
async fn policy_decides_within_the_bounds() {
    let mut test = Harness::start_with_faulty("class=faulty").await;
    for (annotations, pods) in [("pods=2", 2), ("pods=5 max-scale=3", 3), ("misbehave=zero", 0), ("min-scale=2", 2)] {
        test.annotate(annotations).await;
        let status = test.status();
        assert_eq!(json!([test.replicas(), status["desiredScale"], status["actualScale"]]), json!([pods, pods, pods]));
    }
}

#[tokio::test(start_paused = true)]
async fn failing_policy_is_reported_and_kpa_wakes_the_revision() {
    for (misbehaviour, cause) in [
        ("trap", "the plugin trapped: trap by request"),
        ("loop", "the plugin timed out after "),
        ("hog", "the plugin ran out of memory: the limit is 64 MiB"),
        ("flood", "the plugin's output is too large: the limit is 4 MiB"),
        ("nonsense", "it asked for 4294967295 pods, and the limit is 10000"),
        ("refuse", "it gave no decision: refused by request"),
    ] {
        let annotations = format!("class=faulty misbehave={misbehaviour} initial-scale=0 window=6s");
        let mut test = Harness::start_with_faulty(&annotations).await;
        test.queue(1).await;
        assert_eq!(test.replicas(), 1, "{misbehaviour}");
        test.run_for(12).await;
        assert_eq!(test.replicas(), 0, "{misbehaviour}");
        let expected = format!("{FAILED}{cause}");
        assert!(test.condition("PolicyHealthy").starts_with(&expected), "{:#}", test.status());
        test.assert_event(&expected);
    }
}

#[tokio::test(start_paused = true)]
async fn policy_that_recovers_decides_again_until_its_plugin_is_deleted() {
    let mut test = Harness::start_with_faulty("class=faulty pods=2 window=6s misbehave=trap").await;
    test.run_for(12).await;
    assert_eq!(test.replicas(), 0);
    test.annotate("misbehave-").await;
    assert_eq!((test.replicas(), &*test.condition("PolicyHealthy")), (2, ""));

    test.api.remove("Plugin", "faulty");
    test.run_for(1).await;
    assert_eq!(test.condition("PolicyHealthy"), format!("{FAILED}there is no Plugin of that name"));
}

#[tokio::test(start_paused = true)]
async fn service_overrides_the_policy_its_parameters_and_the_bounds() {
    let mut test = Harness::start_with_faulty("window=6s").await;
    let mut annotate_service = async |words, seconds| {
        let metadata = json!({"namespace": NAMESPACE, "name": "shop", "annotations": scaling_annotations(words)});
        test.api
            .put(json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": metadata, "spec": {}}));
        test.run_for(seconds).await;
        json!([test.replicas(), test.status()["policy"]])
    };
    assert_eq!(annotate_service("class=faulty pods=3", 1).await, json!([3, "faulty"]));
    assert_eq!(annotate_service("class=faulty pods=3 max-scale=2", 1).await, json!([2, "faulty"]));
    assert_eq!(annotate_service("", 20).await, json!([0, "kpa"]));
    test.assert_event("Scaled: From 1 to 3 pods: as requested");
    test.assert_event("Scaled: From 3 to 2 pods: max-scale");
}

#[tokio::test(start_paused = true)]
async fn shadow_is_reported_and_not_obeyed() {
    let mut test = Harness::start_with_faulty("min-scale=1 shadow=faulty shadow.pods=3").await;
    test.run_for(11).await;
    let shadow = test.status()["shadow"].take();
    assert_eq!(json!([shadow["desiredScale"], test.replicas()]), json!([3, 1]));
    assert!(shadow["morePodSeconds"].as_u64() >= Some(18), "{shadow:#}");
    test.assert_event("ShadowDiffers: faulty would run 3 pods in place of 1: as requested");

    test.annotate("shadow.misbehave=trap").await;
    assert!(test.status()["shadow"]["reason"].to_string().contains("by request"), "{:#}", test.status());
    assert_eq!(test.condition("PolicyHealthy"), "");
    test.annotate("shadow-").await;
    assert_eq!((&test.status()["shadow"], test.replicas()), (&Value::Null, 1));
}

#[tokio::test(start_paused = true)]
async fn next_leader_goes_on_from_the_stored_state_and_calls_are_recorded() {
    let mut test = Harness::start_with_faulty("class=faulty misbehave=remember").await;
    test.run_for(5).await;
    let reason = test.status()["reason"].take();
    test.lead().await;

    test.annotate(&format!("record-until={}", at(10))).await;
    let recording: Recording = serde_json::from_str(test.status()["recording"].as_str().unwrap()).unwrap();
    let call = recording.call.unwrap();
    assert_eq!((json!(call.decision.unwrap().reason), &*call.printed), (reason, "remembering\n"));
    test.run_for(6).await;
    assert_eq!(test.status()["recording"], Value::Null);
}
