//! What a container is given, and what happens when it fails.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, environment, eventually, text};

fn until_restarted(test: &Test) -> Value {
    let name = test.until_service_pods("app", 1)[0]["metadata"]["name"].clone();
    let status = |pod: &Value| {
        let mut statuses = crate::harness::items(&pod["status"]["containerStatuses"]).iter();
        statuses.find(|status| status["name"] == "user-container").cloned().unwrap_or_default()
    };
    status(&test.object("pod", text(&name)).until("has restarted", |pod| status(pod)["restartCount"] == 1))
}

fn read(client: &HttpClient, path: &str) -> Value {
    client.get(&format!("/read{path}"))["text"].take()
}

#[e2e]
fn config_maps_and_secrets_become_variables_and_files() {
    let test = Test::start();
    test.kubectl("create configmap settings --from-literal=COLOUR=green").run();
    test.kubectl("create secret generic login --from-literal=password=hunter2").run();
    let variables = json!([
        {"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}},
        {"name": "ABSENT", "valueFrom": {"configMapKeyRef": {"name": "none", "key": "a", "optional": true}}},
        {"name": "BOTH", "value": "$(MY_COLOUR) $(PASSWORD) $$(PASSWORD)"},
    ]);
    let volumes = json!([
        {"name": "settings", "configMap": {"name": "settings"}},
        {"name": "login", "secret": {"secretName": "login", "items": [{"key": "password", "path": "deep/word"}]}},
    ]);
    let mounts = json!([
        {"name": "settings", "mountPath": "/settings"},
        {"name": "settings", "mountPath": "/colour", "subPath": "COLOUR"},
        {"name": "login", "mountPath": "/login"},
    ]);
    let app = App::named("app").container("envFrom", json!([{"prefix": "MY_", "configMapRef": {"name": "settings"}}]));
    let client =
        test.deploy(&app.container("env", variables).spec("volumes", volumes).container("volumeMounts", mounts));
    let seen = &client.get("/")["env"];
    assert_eq!(json!([seen["BOTH"], seen["ABSENT"]]), json!(["green hunter2 $(PASSWORD)", null]));
    assert_eq!(
        ["/settings/COLOUR", "/colour", "/login/deep/word"].map(|path| read(&client, path)),
        ["green", "green", "hunter2"]
    );
}

#[e2e]
fn a_service_calls_one_that_is_created_later() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    test.deploy(&App::named("private").label("networking.knative.dev/visibility", "cluster-local"));
    for suffix in [String::new(), format!(".svc.{}", environment::variable("CLUSTER_DOMAIN"))] {
        let report =
            eventually("the name resolves", || client.try_get(&format!("/fetch/private.{}{suffix}/", test.name)));
        assert_eq!(report["env"]["K_SERVICE"], "private");
    }
}

#[e2e]
fn a_sidecar_shares_the_network() {
    let test = Test::start();
    let sidecar =
        json!({"name": "side", "image": environment::app_image(), "env": [{"name": "PORT", "value": "9000"}]});
    let serving = json!({"name": "main", "image": environment::app_image(), "ports": [{"containerPort": 8080}]});
    let client = test.deploy(&App::named("app").spec("containers", json!([sidecar, serving])));
    assert_eq!(eventually("the sidecar listens", || client.try_get("/fetch/127.0.0.1:9000/"))["env"]["PORT"], "9000");
}

#[e2e]
fn an_exec_probe_holds_requests_back() {
    let test = Test::start();
    let command = ["/ebb-test-app", "get", "http://127.0.0.1:8080/ready"];
    let probe = json!({"exec": {"command": command}, "periodSeconds": 1, "timeoutSeconds": 10});
    let client = test.deploy(&App::named("app").env("READY_AFTER_MS", "3000").container("readinessProbe", probe));
    assert_eq!(client.get("/")["ready"], true);
}

#[e2e]
fn a_failed_liveness_probe_restarts_the_container() {
    let test = Test::start();
    // The threshold is also all the time that the app has to start listening.
    let probe = json!({"httpGet": {"path": "/ready"}, "periodSeconds": 1, "failureThreshold": 6, "timeoutSeconds": 10});
    let client = test.deploy(&App::named("app").pods(1).container("livenessProbe", probe));
    client.get("/say/earlier");
    let pod = client.get("/ready/off")["pod"].take();
    until_restarted(&test);
    assert!(test.kubectl(&format!("logs {} --previous", text(&pod))).run().starts_with("earlier\n"));
    eventually("the new run answers", || {
        ensure!(client.try_get("/")?["ready"] == true);
        Ok(())
    });
}

#[e2e]
fn the_memory_limit_holds() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).container("resources", json!({"limits": {"memory": "64Mi"}})));
    client.try_get("/hog").unwrap_err();
    assert_eq!(until_restarted(&test)["lastState"]["terminated"]["exitCode"], 137);
    eventually("the new run answers", || client.try_get("/"));
}
