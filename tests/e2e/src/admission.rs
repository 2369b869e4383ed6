//! The API server calls each webhook. The rules themselves are tested in `ebb-admission` and `ebb-api`.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, HttpClient, Test, environment, system, text};

#[e2e]
fn service_gets_knatives_defaults() {
    let test = Test::start();
    let service = test.kubectl("create --dry-run=server").manifest(App::named("app")).json();
    assert_eq!(service["spec"]["traffic"], json!([{"latestRevision": true, "percent": 100}]));
    let creator = &service["metadata"]["annotations"]["serving.knative.dev/creator"];
    assert_eq!(creator, &environment::variable("CLUSTER_USER"));
}

#[e2e]
fn setting_that_the_policy_rejects_is_refused() {
    let test = Test::start();
    let refusal = test.kubectl("create").manifest(App::named("app").scaling("window", "1s")).refusal();
    assert!(refusal.contains("autoscaling.knative.dev/window"), "{refusal}");
}

#[e2e]
fn invalid_config_map_is_refused() {
    let map = system::namespace().object("configmap", "config-autoscaler");
    // A dry run meets the same webhook, and harms no other test if it gets through.
    let refusal = map.patch(json!({"data": {"stable-window": "soon"}})).argument("--dry-run=server").refusal();
    assert!(refusal.contains("denied the request") && refusal.contains("stable-window"), "{refusal}");
}

#[e2e]
fn setting_with_no_effect_is_admitted_with_a_warning() {
    let test = Test::start();
    let create = || test.kubectl("create --dry-run=server").manifest(App::named("app").scaling("minscale", "1"));
    create().run();
    let warning = create().argument("--warnings-as-errors").refusal();
    assert!(warning.contains("minscale]: has no effect: "), "{warning}");
}

#[e2e]
fn route_serves_100_targets_and_refuses_more() {
    let test = Test::start();
    let app = |count| {
        let target = |number| json!({"latestRevision": true, "percent": 1, "tag": format!("t{number:062}")});
        App::named(&"a".repeat(63)).scaling("initial-scale", "0").traffic((0..count).map(target).collect())
    };
    let refusal = test.kubectl("create").manifest(app(101)).refusal();
    assert!(refusal.contains("spec.traffic: may have 100 targets, not 101"), "{refusal}");
    test.deploy(&app(100));
}

#[e2e]
fn what_is_too_large_for_its_children_is_refused_with_the_limit() {
    let test = Test::start();
    let (app, long) = (App::named("app"), "x".repeat(262_000));
    let crowded = (0..29).fold(app.clone(), |app, number| app.env(&format!("V{number}"), &long[..100_000]));
    for (app, field, limit) in [
        (app.clone().annotation("a", &long), "spec.template.metadata.annotations", 245_760),
        (app.clone().service_annotation("a", &long[..250_000]), "metadata.annotations", 244_480),
        (app.env("A", &long), "spec.template.spec.containers[0].env[0]", 131_071),
        (crowded, "spec", 1_048_576),
    ] {
        let refusal = test.kubectl("create").manifest(app).refusal();
        let is_named = refusal.contains(&format!("\n{field}: takes "));
        assert!(is_named && refusal.contains(&format!("the limit is {limit}")), "{refusal}");
    }
}

#[e2e]
fn service_at_the_limits_on_size_serves() {
    let test = Test::start();
    let long = "x".repeat(245_750);
    let app = App::named("app").annotation("a", &long).service_annotation("a", &long[..244_300]);
    test.kubectl("create").manifest(app.env("A", &long[..131_069]).env("B", &long[..131_069])).run();
    let service = test.object("ksvc", "app").until_ready();
    assert_eq!(HttpClient::at(text(&service["status"]["url"])).revision(), "app-00001");
}

/// Together they are more than the webhook takes in one request.
#[e2e]
fn long_list_is_converted_to_v1alpha1() {
    let test = Test::start();
    let route = |number| {
        let metadata = json!({"name": format!("route-{number}"), "annotations": {"a": "x".repeat(240_000)}});
        let spec = json!({"traffic": [{"revisionName": "absent", "percent": 100}]});
        json!({"apiVersion": "serving.knative.dev/v1", "kind": "Route", "metadata": metadata, "spec": spec}).to_string()
    };
    test.kubectl("create").manifest(Vec::from_iter((0..32).map(route)).join("\n")).run();
    let list = test.kubectl("get routes.v1alpha1.serving.knative.dev --chunk-size=0").json();
    assert_eq!(list["items"][31]["apiVersion"], "serving.knative.dev/v1alpha1");
}
