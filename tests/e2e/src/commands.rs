//! ebb's own commands.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, HttpClient, Test, ebb, eventually, text};

#[e2e]
fn a_service_is_applied_shown_read_and_deleted() {
    let test = Test::start();
    let run = |words: &str| ebb(&format!("{words} --namespace {}", test.name));
    let app = App::named("app").pods(1).spec("containerConcurrency", 1);
    let applied = &run("apply").manifest(&app).json()["objects"][0];
    assert_eq!(json!([applied["action"], applied["ready"]]), json!(["created", true]));
    let client = HttpClient::at(text(&applied["url"]));
    client.get("/say/noted");
    assert_eq!(run("apply").manifest(&app).run(), format!("Service app unchanged\napp: ready at {}\n", client.url()));
    eventually("the line is in the log", || {
        ensure!(run("logs app").run() == "noted\n");
        Ok(())
    });

    let echo = client.open_echo();
    std::thread::scope(|scope| {
        scope.spawn(|| client.get("/"));
        let revision = eventually("the queue shows", || {
            let revision = run("status").json()["services"][0]["revisions"][0].take();
            ensure!(revision["queued"] == 1, "{revision}");
            Ok(revision)
        });
        assert_eq!(json!([revision["name"], revision["percent"], revision["pods"]]), json!(["app-00001", 100, 1]));
        assert!(run("status app").run().contains(text(&revision["scalingReason"])));
        echo.finish();
    });

    assert_eq!(run("delete app").run(), "Service app deleted\n");
    assert!(run("status app").refusal().contains("there is no Service \"app\""));
}

#[e2e]
fn apply_fails_with_the_cause() {
    let test = Test::start();
    let apply = |app: App| ebb(&format!("apply --namespace {}", test.name)).manifest(app).refusal();
    let crash = apply(App::named("app").env("CRASH", "no database"));
    assert!(crash.contains("exited with code 7: no database") && crash.ends_with("ebb: not ready: app\n"), "{crash}");
    let refusal = apply(App::named("app").spec("timeoutSeconds", -1));
    assert!(refusal.contains("ebb: -:1: Service \"app\": ") && refusal.contains("timeoutSeconds"), "{refusal}");
}

#[e2e]
fn convert_rewrites_only_what_is_older_and_names_the_line_of_a_fault() {
    let other = "apiVersion: v1\nkind: Secret\nmetadata:\n  generateName: a-\nstringData:\n  a: \"1\"\n---\n";
    let route = "apiVersion: serving.knative.dev/v1alpha1\nkind: Route\nspec:\n  traffic:\n  - name: a\n";
    let converted = route.replace("v1alpha1", "v1").replace("name", "tag");
    assert_eq!(ebb("convert").manifest(format!("{other}{route}")).run(), format!("{other}{converted}"));
    let refusal = ebb("convert").manifest(format!("{other}{route}    tag: b\n")).refusal();
    assert_eq!(refusal, "ebb: -:8: spec.traffic[0]: may have only one of name and tag\n");
}
