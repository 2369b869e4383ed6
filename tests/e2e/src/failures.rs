//! A revision that cannot run says why on its Service, and takes no traffic.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test, condition, text};

/// Rolls a good Service to a broken template and on to a good one, under load.
fn check_failure(break_it: impl FnOnce(App) -> App, reason: &str, words: &str) {
    let test = Test::start();
    let app = App::named("app");
    let client = test.deploy(&app);
    let reports = client.under_load(|| {
        test.apply(break_it(app.clone()));
        test.object("revision", "app-00002").until(&format!("fails with {reason} and {words:?}"), |revision| {
            let ready = condition(revision, "Ready");
            ready["status"] == "False" && ready["reason"] == reason && ready["message"].to_string().contains(words)
        });
        let service = test.object("ksvc", "app").until(&format!("fails with {words:?}"), |service| {
            let ready = condition(service, "Ready");
            ready["status"] == "False" && ready["message"].to_string().contains(words)
        });
        assert_eq!(condition(&service, "Ready")["reason"], "RevisionFailed", "{service:#}");
        assert_eq!(service["status"]["latestCreatedRevisionName"], "app-00002");
        assert_eq!(service["status"]["latestReadyRevisionName"], "app-00001");
    });
    for report in &reports {
        assert_eq!(text(&report["env"]["K_REVISION"]), "app-00001");
    }
    assert_eq!(test.deploy(&app.env("MENDED", "yes")).revision(), "app-00003");
}

#[e2e]
fn crash_shows_its_exit_code_and_last_output() {
    check_failure(|app| app.env("CRASH", "DATABASE_URL is not set"), "ExitCode7", "DATABASE_URL is not set");
}

#[e2e(needs = [Scheduler])]
fn unschedulable_pod_names_the_missing_resource() {
    let resources = json!({"requests": {"cpu": "10000"}});
    check_failure(|app| app.container("resources", resources), "Unschedulable", "Insufficient cpu");
}

#[e2e]
fn missing_volume_is_named_until_it_exists() {
    let test = Test::start();
    let app = App::named("app").spec("volumes", json!([{"name": "files", "configMap": {"name": "absent"}}]));
    let app = app.annotation("serving.knative.dev/progress-deadline", "2s");
    test.apply(app.container("volumeMounts", json!([{"name": "files", "mountPath": "/files"}])));
    let service = test.object("ksvc", "app");
    service.until("names the ConfigMap", |it| condition(it, "Ready")["message"].to_string().contains("absent"));
    test.kubectl("create configmap absent").run();
    service.until_ready();
}
