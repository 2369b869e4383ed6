//! The bundled policies that need something of the host.

use serde_json::json;

use super::harness::{Harness, plugin};

const HPA: &str = "HorizontalPodAutoscaler";

#[tokio::test(start_paused = true)]
async fn schedule_holds_a_floor() {
    let mut test = Harness::start("class=schedule time-zone=Europe/Berlin").await;
    let annotations = json!({"autoscaling.ebb.dev/schedule": "0 0 * * * = 2"});
    test.api.patch("PodAutoscaler", "app", json!({"metadata": {"annotations": annotations}}));
    test.run_for(2).await;
    assert_eq!((&test.status()["actualScale"], &*test.condition("PolicyHealthy")), (&json!(2), ""));
}

/// The token is missing, so no query is ever sent.
#[tokio::test(start_paused = true)]
async fn query_that_fails_is_reported_for_as_long_as_the_policy_needs_it() {
    ebb_net::tls::provider();
    let token = json!({"name": "absent", "key": "token"});
    let endpoints = json!([{"name": "default", "url": "http://prometheus.invalid", "tokenSecret": token}]);
    let mut test = Harness::start_with("class=metric query=up", |api, _| {
        api.put(plugin("metric", json!({"metricEndpoints": endpoints})));
    })
    .await;
    test.run_for(1).await;
    assert_eq!(
        test.condition("PolicyHealthy"),
        "MetricUnavailable: The policy decides without its metric \"metric\": the endpoint's tokenSecret does not exist"
    );
    test.annotate("class- query-").await;
    assert_eq!(test.condition("PolicyHealthy"), "");
}

#[tokio::test(start_paused = true)]
async fn hpa_hands_over_and_takes_back() {
    let mut test = Harness::start("class=hpa metric=memory target=100 max-scale=5 window=6s").await;
    test.run_for(1).await;
    let spec = test.api.get(HPA, "app")["spec"].take();
    assert_eq!(json!([spec["minReplicas"], spec["maxReplicas"], test.replicas()]), json!([1, 5, 1]));

    test.api.patch("Deployment", "app-deployment", json!({"spec": {"replicas": 3}}));
    test.run_for(30).await;
    assert_eq!(json!([test.replicas(), test.status()["desiredScale"]]), json!([3, 3]));

    test.annotate("class- metric- target-").await;
    assert!(test.api.get(HPA, "app").is_null());
    test.run_for(20).await;
    assert_eq!(test.replicas(), 0);
}

#[tokio::test(start_paused = true)]
async fn refused_hpa_is_reported_and_written_once_it_is_allowed() {
    let mut test = Harness::start_with("class=hpa", |api, _| api.refuse("apply Horizontal", 403, "over quota")).await;
    assert!(test.condition("PolicyHealthy").ends_with("over quota"), "{:#}", test.status());
    test.run_for(1).await;
    test.api.stop_refusing();
    test.run_for(11).await;
    assert_eq!((test.api.all(HPA).len(), &*test.condition("PolicyHealthy")), (1, ""));
}

#[tokio::test(start_paused = true)]
async fn kpa_decides_where_there_are_no_hpas() {
    let test = Harness::start_with("class=hpa", |_, environment| environment.capabilities.has_hpas = false).await;
    assert!(test.condition("PolicyHealthy").ends_with("only Kubernetes has those"), "{:#}", test.status());
    assert_eq!((test.replicas(), test.api.all(HPA).len()), (1, 0));
}
