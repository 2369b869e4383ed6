//! Readiness probes decide when a pod gets requests.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, condition, environment, eventually, items, text};

const OWN_PORT: &str = "http://127.0.0.1:8080";

fn service_waits_for(probe: Value) {
    let test = Test::start();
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
    let client = HttpClient::at(text(&service.until_ready()["status"]["url"]));
    assert_eq!(client.get("/")["pod"], pod);
}

#[e2e(needs = [Kubelet])]
fn service_waits_for_an_http_probe() {
    service_waits_for(json!({"httpGet": {"path": "/ready"}}));
}

#[e2e(needs = [Kubelet])]
fn service_waits_for_a_grpc_probe() {
    service_waits_for(json!({"grpc": {"port": 8080}}));
}

#[e2e(needs = [Kubelet])]
fn service_waits_for_an_exec_probe() {
    let command = ["/ebb-test-app", "get", &format!("{OWN_PORT}/ready")];
    service_waits_for(json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 10}));
}

#[e2e]
fn request_at_zero_waits_for_the_probe() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0").env("READY_AFTER_MS", "2000");
    let client = test.deploy(&app.container("readinessProbe", json!({"httpGet": {"path": "/ready"}})));
    assert_eq!(client.get("/")["ready"], true);
}

/// Every period here is longer than a test waits, and every first try fails.
#[e2e]
fn long_periods_do_not_delay_a_start() {
    let test = Test::start();
    let (http, exec) =
        (json!({"path": "/ready"}), json!({"command": ["/ebb-test-app", "get", &format!("{OWN_PORT}/ready")]}));
    let cases = [
        ("startupProbe", "httpGet", &http),
        ("startupProbe", "exec", &exec),
        ("readinessProbe", "httpGet", &http),
        ("readinessProbe", "exec", &exec),
    ];
    let apps = cases.map(|(field, kind, action)| {
        let probe = json!({kind: action, "periodSeconds": 240, "timeoutSeconds": 240, "failureThreshold": 1});
        App::named(&format!("{field}-{kind}").to_lowercase())
            .pods(1)
            .env("READY_AFTER_MS", "5000")
            .container(field, probe)
    });
    apps.iter().for_each(|app| test.apply(app));
    for app in &apps {
        assert_eq!(test.deploy(app).get("/")["ready"], true, "{app}");
        let pod = &test.until_service_pods(app.name(), 1)[0];
        let pod = test.object("pod", text(&pod["metadata"]["name"])).until_ready();
        assert_eq!(restarts(&pod), 0, "{app}");
    }
}

#[e2e]
fn app_that_outlasts_its_startup_probe_is_restarted() {
    let test = Test::start();
    let probe = json!({"httpGet": {"path": "/ready"}, "periodSeconds": 2, "failureThreshold": 1});
    test.apply(App::named("app").env("READY", "false").container("startupProbe", probe));
    let pod = &test.until_service_pods("app", 1)[0];
    test.object("pod", text(&pod["metadata"]["name"])).until("has restarted", |pod| restarts(pod) > 0);
}

fn restarts(pod: &Value) -> u64 {
    items(&pod["status"]["containerStatuses"]).iter().filter_map(|container| container["restartCount"].as_u64()).sum()
}

/// Adds the container as KServe's webhook would. The test app stands in for the agent, and tells its port.
#[e2e(needs = [Kubelet])]
fn pod_gets_no_requests_past_kserves_agent() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).annotation("internal.serving.kserve.io/logger", "true"));
    assert_eq!(client.get("/")["env"]["PORT"], "8080");
    let agent = json!({
        "name": "agent", "image": environment::pinned_app_image(), "env": [{"name": "PORT", "value": "9081"}],
        "readinessProbe": {"httpGet": {"path": "/ready", "port": 9081}},
    });
    let patch = json!([{"op": "add", "path": "/spec/template/spec/containers/-", "value": agent}]);
    test.kubectl("patch deployment app-00001-deployment --type=json --patch").argument(patch).run();
    eventually("the agent answers", || {
        let report = client.try_get("/")?;
        ensure!(report["env"]["PORT"] == "9081", "{report}");
        Ok(())
    });
}

#[e2e(needs = [Kubelet])]
fn pod_gets_no_requests_while_it_is_unready() {
    let test = Test::start();
    let probe = json!({"httpGet": {"path": "/ready"}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10});
    let client = test.deploy(&App::named("app").pods(2).container("readinessProbe", probe));
    let pods = test.until_service_pods("app", 2);
    let [first, second] = [0, 1].map(|index| text(&pods[index]["metadata"]["name"]));

    for (unready, ready) in [(first, second), (second, first)] {
        test.get_from(ready, &format!("{OWN_PORT}/ready/on"));
        test.get_from(unready, &format!("{OWN_PORT}/ready/off"));
        eventually(&format!("only {ready} answers"), || {
            let reports = client.get_at_once(20, "/?sleep=100");
            ensure!(reports.iter().all(|report| report["pod"] == ready), "{unready} answered too");
            Ok(())
        });
    }
}
