//! The bundled policies that need something of the host.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Prometheus, Test, condition, eventually, kubectl, system};

fn policy_message(autoscaler: &Value) -> String {
    condition(autoscaler, "PolicyHealthy")["message"].to_string()
}

#[e2e]
fn metric_follows_prometheus_to_zero_and_back() {
    let (test, address) = (Test::start(), Prometheus::free_address());
    let app = App::named("app").scaling("class", "metric.autoscaling.ebb.dev").scaling("window", "6s");
    let app = app.annotation("autoscaling.ebb.dev/query", "vector(25)").annotation("autoscaling.ebb.dev/per-pod", "10");
    let app = app.annotation("autoscaling.ebb.dev/cool-down", "0s");
    assert!(test.kubectl("apply").manifest(&app).refusal().contains("spec.metricEndpoints of the Plugin metric"));
    let allow = |endpoints| {
        kubectl("patch plugin metric --type=merge --patch").argument(json!({"spec": {"metricEndpoints": endpoints}}))
    };
    allow(
        json!([{"name": "default", "url": format!("http://{address}"), "interval": "1s", "namespaces": [test.name]}]),
    )
    .run();
    let _allowed = system::Undo::by(move || drop(allow(Value::Null).run()));
    eventually("the endpoint is open", || test.kubectl("apply").manifest(&app).try_run());
    assert!(kubectl("apply --dry-run=server --namespace=default").manifest(&app).refusal().contains("is not open"));

    let autoscaler = test.object("podautoscaler", "app-00001");
    autoscaler.until("misses its metric", |it| policy_message(it).contains("cannot reach the endpoint"));
    // Prometheus has no series until this file names a target.
    let folder = tempfile::tempdir().unwrap();
    let targets = folder.path().join("targets.json");
    let discovery = json!({"files": [targets], "refresh_interval": "1s"});
    let job = json!({"job_name": "self", "scrape_interval": "1s", "file_sd_configs": [discovery]});
    let _prometheus = Prometheus::start(address, &json!({"scrape_configs": [job]}).to_string());
    autoscaler.until_status("desiredScale", 3);
    let set_query = |query: &str| {
        test.kubectl("annotate ksvc app --overwrite").argument(format!("autoscaling.ebb.dev/query={query}")).run()
    };
    for (query, words) in [("sum(", "refuses the query"), ("queue_length", "matches no series")] {
        set_query(query);
        assert_eq!(autoscaler.until(words, |it| policy_message(it).contains(words))["status"]["desiredScale"], 3);
    }
    set_query("15 * count(up) or vector(0)");
    autoscaler.until_status("desiredScale", 0);

    // No object changes, so only the new result of the query can cause a call of the policy.
    std::fs::write(&targets, json!([{"targets": [address.to_string()]}]).to_string()).unwrap();
    autoscaler.until_status("desiredScale", 2);
}

#[e2e(needs = [Hpas])]
fn hpa_hands_over_and_takes_back() {
    let test = Test::start();
    let app = App::named("app").scaling("class", "hpa.autoscaling.knative.dev").scaling("metric", "memory");
    test.deploy(&app.scaling("target", "100").scaling("max-scale", "5")).get("/");
    let (horizontal, autoscaler) = (test.object("hpa", "app-00001"), test.object("podautoscaler", "app-00001"));
    let spec = &horizontal.until("exists", |_| true)["spec"];
    let metric = json!({"name": "memory", "container": "user-container", "target": {"type": "AverageValue", "averageValue": "100Mi"}});
    assert_eq!(
        json!([spec["minReplicas"], spec["maxReplicas"], spec["metrics"][0]["containerResource"]]),
        json!([1, 5, metric])
    );
    // The test cluster has no metrics API.
    autoscaler.until("says what is missing", |it| policy_message(it).contains("It needs a metrics API"));

    test.kubectl("annotate ksvc app autoscaling.ebb.dev/min-scale=2").run();
    autoscaler.until_status("actualScale", 2);
    // With no metrics it leaves any count within the bounds alone, so this can stand for its choice.
    test.kubectl("scale deployment app-00001-deployment --replicas=3").run();
    assert_eq!(autoscaler.until_status("actualScale", 3)["status"]["desiredScale"], 3);

    test.kubectl(
        "annotate ksvc app autoscaling.ebb.dev/min-scale- autoscaling.ebb.dev/class=faulty autoscaling.ebb.dev/pods=0",
    )
    .run();
    horizontal.until_gone();
    test.until_service_pods("app", 0);
}
