//! Revisions: their names, their immutability and rolling from one to the next.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test};

#[e2e]
fn rollout_under_load_drops_no_request() {
    let test = Test::start();
    let app = App::named("app").scaling("min-scale", "1").scaling("window", "6s");
    let client = test.deploy(&app);
    let reports = client.under_load(|| {
        for generation in 2..=3 {
            test.deploy(&app.clone().env("GENERATION", &generation.to_string()));
            assert_eq!(client.revision(), format!("app-0000{generation}"), "a Ready Service serves its new revision");
        }
        // Stopping the old pods is the part that can drop requests.
        test.until_service_pods("app", 1);
    });
    for revision in ["app-00001", "app-00002", "app-00003"] {
        assert!(reports.iter().any(|report| report["env"]["K_REVISION"] == revision), "no load reached {revision}");
    }
}

#[e2e]
fn named_revision_keeps_its_template() {
    let test = Test::start();
    let app = App::named("app").revision_name("app-blue");
    let client = test.deploy(&app);
    assert_eq!(client.revision(), "app-blue");

    let changed = app.env("COLOUR", "green");
    let refusal = test.kubectl("apply").manifest(&changed).refusal();
    assert!(refusal.contains("spec.template.metadata.name"), "{refusal}");
    test.deploy(&changed.revision_name("app-green"));
    assert_eq!(client.revision(), "app-green");
}

#[e2e]
fn revision_may_change_its_metadata_but_not_its_spec() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let revision = test.object("revision", "app-00001");
    let refusal = revision.patch(json!({"spec": {"timeoutSeconds": 17}})).refusal();
    assert!(refusal.contains("denied the request") && refusal.contains("spec"), "{refusal}");
    revision.patch(json!({"metadata": {"labels": {"team": "blue"}}})).run();
}
