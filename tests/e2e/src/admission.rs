//! What is defaulted and what is refused at apply.

use serde_json::json;

use crate::harness::{App, Kubectl, Test, environment, system};

#[test]
fn service_gets_knatives_defaults() {
    let test = Test::shared();
    let service = test.kubectl("create --dry-run=server").manifest(App::named("app")).json();
    assert_eq!(service["spec"]["traffic"], json!([{"latestRevision": true, "percent": 100}]));
    let spec = &service["spec"]["template"]["spec"];
    assert_eq!(spec["timeoutSeconds"], 300);
    assert_eq!(spec["containerConcurrency"], 0);
    assert_eq!(spec["containers"][0]["name"], "user-container");
    assert!(spec["containers"][0]["readinessProbe"]["tcpSocket"].is_object(), "{spec:#}");

    let creator = &service["metadata"]["annotations"]["serving.knative.dev/creator"];
    assert_eq!(creator, &environment::variable("CLUSTER_USER"));
}

#[test]
fn invalid_service_is_refused_with_every_fault() {
    let test = Test::shared();
    let app = App::named("app")
        .container("image", "")
        .env("K_SERVICE", "mine")
        .spec("timeoutSeconds", 100_000)
        .spec("containerConcurrency", -1)
        .scaling("min-scale", "many")
        .traffic(json!([{"latestRevision": true, "percent": 60}]));
    let refusal = test.kubectl("create").manifest(app).refusal();
    for path in [
        "spec.template.spec.containers[0].image: ",
        "spec.template.spec.containers[0].env[0].name: ",
        "spec.template.spec.timeoutSeconds: ",
        "spec.template.spec.containerConcurrency: ",
        "autoscaling.knative.dev/min-scale",
        "spec.traffic: ",
    ] {
        assert!(refusal.contains(path), "{path:?} is missing from: {refusal}");
    }
}

#[test]
fn setting_that_the_policy_rejects_is_refused() {
    let test = Test::shared();
    let refusal = test.kubectl("create").manifest(App::named("app").scaling("window", "1s")).refusal();
    assert!(refusal.contains("autoscaling.knative.dev/window"), "{refusal}");
}

#[test]
fn unknown_autoscaler_class_is_refused() {
    let test = Test::shared();
    let app = App::named("app").scaling("class", "absent.autoscaling.ebb.dev");
    let refusal = test.kubectl("create").manifest(app).refusal();
    assert!(refusal.contains("autoscaling.knative.dev/class") && refusal.contains("absent"), "{refusal}");
}

#[test]
fn invalid_config_map_is_refused() {
    let _test = Test::shared();
    for (map, key, value) in [
        ("config-autoscaler", "stable-window", "soon"),
        ("config-defaults", "revision-timeout-seconds", "long"),
        ("config-deployment", "progress-deadline", "never"),
        ("config-domain", "example.org", "selector: ["),
        ("config-network", "domain-template", "{{.Name"),
    ] {
        // A dry run meets the same webhook, and harms no other test if it gets through.
        let patch = system::namespace().object("configmap", map).patch(json!({"data": {key: value}}));
        let refusal = patch.argument("--dry-run=server").refusal();
        assert!(refusal.contains("denied the request") && refusal.contains(key), "{map}: {refusal}");
    }
}

#[test]
fn setting_with_no_effect_is_admitted_with_a_warning() {
    let test = Test::shared();
    let map = system::namespace().object("configmap", "config-network");
    let patch = || map.patch(json!({"data": {"system-internal-tls": "Enabled"}}));
    let create = || test.kubectl("create").manifest(App::named("app").scaling("target-burst-capacity", "50"));
    let typo = || test.kubectl("create").manifest(App::named("app").scaling("minscale", "1"));
    let commands: [(&dyn Fn() -> Kubectl, _); 3] =
        [(&patch, "system-internal-tls"), (&create, "target-burst-capacity"), (&typo, "minscale")];
    for (command, key) in commands {
        command().argument("--dry-run=server").run();
        let warning = command().argument("--dry-run=server").argument("--warnings-as-errors").refusal();
        assert!(warning.contains(&format!("{key}]: has no effect: ")), "{warning}");
    }
}

#[test]
fn route_serves_100_targets_and_refuses_more() {
    let test = Test::shared();
    let app = |count| {
        let target = |number| json!({"latestRevision": true, "percent": 1, "tag": format!("t{number:062}")});
        App::named(&"a".repeat(63)).scaling("initial-scale", "0").traffic((0..count).map(target).collect())
    };
    let refusal = test.kubectl("create").manifest(app(101)).refusal();
    assert!(refusal.contains("spec.traffic: may have 100 targets, not 101"), "{refusal}");
    test.deploy(&app(100));
}
