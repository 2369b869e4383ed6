//! A revision that becomes ready and then fails: a new one loses its traffic, and one that has served keeps it.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::{
    harness::{App, Test, condition, text},
    rollouts::traffic_percent,
};

/// Opens its port and then crashes, as under gunicorn, for as long as the ConfigMap `mistake` exists.
fn broken(test: &Test, app: App) -> App {
    test.kubectl("create configmap mistake --from-literal=CRASH=SyntaxError --from-literal=CRASH_AFTER_MS=5000").run();
    app.container("envFrom", json!([{"configMapRef": {"name": "mistake", "optional": true}}]))
}

/// Waits until the second revision has had traffic, and has lost it again.
fn until_rolled_back(test: &Test) {
    let service = test.object("ksvc", "app");
    service.until("sends traffic to the new revision", |it| traffic_percent(it, "app-00002") > 0);
    let failed = service.until("is back on the old revision, and says why", |it| {
        traffic_percent(it, "app-00001") == 100 && condition(it, "Ready")["message"].to_string().contains("SyntaxError")
    });
    assert_eq!(condition(&failed, "Ready")["status"], "False", "{failed:#}");
    assert_eq!(failed["status"]["latestReadyRevisionName"], "app-00001");
}

#[e2e]
fn release_that_opens_its_port_and_crashes_loses_its_traffic_until_it_stays_up() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    test.apply(broken(&test, App::named("app")));
    until_rolled_back(&test);
    client.until_status(StatusCode::OK);
    assert_eq!(client.revision(), "app-00001");

    test.kubectl("delete configmap mistake").run();
    let revision = test.object("revision", "app-00002");
    let starting = revision.until("has a pod again", |it| it["status"]["actualReplicas"] == 1);
    assert_eq!(condition(&starting, "Ready")["reason"], "ExitCode7", "an open port alone does not count");
    assert_eq!(traffic_percent(&test.object("ksvc", "app").until_ready(), "app-00002"), 100);
    assert_eq!(client.revision(), "app-00002");
}

#[e2e]
fn first_response_is_recorded_and_restarts_no_pod() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    let template = || test.object("deployment", "app-00001-deployment").get()["spec"]["template"].take();
    let (before, revision) = (template(), test.object("revision", "app-00001"));
    assert_eq!(revision.get()["metadata"]["annotations"]["ebb.dev/answered"], "false");
    client.get("/");
    revision.until("has answered, and its trial is over", |it| {
        it["metadata"]["annotations"]["ebb.dev/answered"] == "true"
            && it["status"]["annotations"]["ebb.dev/trial"].is_null()
    });
    assert_eq!(template(), before);
}

#[e2e]
fn only_pod_that_fails_its_readiness_probe_shows_the_probe_and_keeps_the_traffic() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let probe = json!({"httpGet": {"path": "/ready"}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10});
    let client = test.deploy(&App::named("app").container("readinessProbe", probe));
    let pod = client.get("/ready/off")["pod"].take();

    let (service, revision) = (test.object("ksvc", "app"), test.object("revision", "app-00002"));
    let failed = service.until_condition("Ready", "False");
    let words = r#"readiness probe of container "user-container" (GET /ready on port 8080)"#;
    assert!(text(&condition(&failed, "Ready")["message"]).contains(words), "{failed:#}");
    assert_eq!(condition(&revision.get(), "Ready")["reason"], "ReadinessProbeFailed");
    assert_eq!(traffic_percent(&failed, "app-00002"), 100);
    assert_eq!(client.status("/"), StatusCode::SERVICE_UNAVAILABLE);

    // Its successor passes the probe.
    test.object("pod", text(&pod)).kubectl("delete --wait=false").run();
    service.until_ready();
    assert_eq!(client.revision(), "app-00002");
}
