//! Readiness probes decide when a pod gets requests.

use anyhow::ensure;
use serde_json::{Value, json};

use crate::harness::{App, Site, Test, condition, eventually, text};

const OWN_PORT: &str = "http://127.0.0.1:8080";

fn service_waits_for(probe: Value) {
    let test = Test::shared();
    test.apply(App::named("app").pods(1).env("READY", "false").container("readinessProbe", probe));
    let pod = &test.until_service_pods("app", 1)[0];
    let pod = text(&pod["metadata"]["name"]);

    eventually("the app has failed three probes", || {
        let probes = &test.get_from(pod, OWN_PORT)["probes"];
        ensure!(probes.as_u64() >= Some(3), "{probes} probes");
        Ok(())
    });
    let service = test.object("ksvc", "app");
    let waiting = service.until("has a status", |it| !condition(it, "Ready").is_null());
    assert_eq!(condition(&waiting, "Ready")["status"], "Unknown", "{waiting:#}");

    test.get_from(pod, &format!("{OWN_PORT}/ready/on"));
    let site = Site::at(text(&service.until_ready()["status"]["url"]));
    assert_eq!(site.get("/")["pod"], pod);
}

#[test]
fn service_waits_for_an_http_probe() {
    service_waits_for(json!({"httpGet": {"path": "/ready"}}));
}

#[test]
fn service_waits_for_a_grpc_probe() {
    service_waits_for(json!({"grpc": {"port": 8080}}));
}

#[test]
fn service_waits_for_an_exec_probe() {
    let command = ["/ebb-test-app", "get", &format!("{OWN_PORT}/ready")];
    service_waits_for(json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 10}));
}

#[test]
fn request_at_zero_waits_for_the_probe() {
    let test = Test::shared();
    let app = App::named("app").scaling("initial-scale", "0").env("READY_AFTER_MS", "2000");
    let site = test.deploy(&app.container("readinessProbe", json!({"httpGet": {"path": "/ready"}})));
    assert_eq!(site.get("/")["ready"], true);
}

#[test]
fn pod_gets_no_requests_while_it_is_unready() {
    let test = Test::shared();
    let probe = json!({"httpGet": {"path": "/ready"}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10});
    let site = test.deploy(&App::named("app").pods(2).container("readinessProbe", probe));
    let pods = test.until_service_pods("app", 2);
    let [first, second] = [0, 1].map(|index| text(&pods[index]["metadata"]["name"]));

    for (unready, ready) in [(first, second), (second, first)] {
        test.get_from(ready, &format!("{OWN_PORT}/ready/on"));
        test.get_from(unready, &format!("{OWN_PORT}/ready/off"));
        eventually(&format!("only {ready} answers"), || {
            let reports = site.get_at_once(20, "/?sleep=100");
            ensure!(reports.iter().all(|report| report["pod"] == ready), "{unready} answered too");
            Ok(())
        });
    }
}
