//! Revisions: their names, their immutability and rolling from one to the next.

use serde_json::json;

use crate::harness::{App, Test};

#[test]
fn rollout_under_load_drops_no_request() {
    let test = Test::shared();
    let app = App::named("app").scaling("min-scale", "1").scaling("window", "6s");
    let site = test.deploy(&app);
    let reports = site.under_load(|| {
        for generation in 2..=3 {
            test.deploy(&app.clone().env("GENERATION", &generation.to_string()));
            assert_eq!(site.revision(), format!("app-0000{generation}"), "a Ready Service serves its new revision");
        }
        // Stopping the old pods is the part that can drop requests.
        test.until_service_pods("app", 1);
    });
    for revision in ["app-00001", "app-00002", "app-00003"] {
        assert!(reports.iter().any(|report| report["env"]["K_REVISION"] == revision), "no load reached {revision}");
    }
}

#[test]
fn only_a_change_of_template_makes_a_revision() {
    let test = Test::shared();
    let app = App::named("app").scaling("initial-scale", "0");
    let revisions = || test.kubectl("get revisions --output=jsonpath={.items[*].metadata.name}").run();
    test.deploy(&app);
    test.deploy(&app.clone().traffic(json!([{"latestRevision": true, "percent": 100, "tag": "now"}])));
    assert_eq!(revisions(), "app-00001");
    test.deploy(&app.annotation("example.com/note", "metadata alone"));
    assert_eq!(revisions(), "app-00001 app-00002");
}

#[test]
fn named_revision_keeps_its_template() {
    let test = Test::shared();
    let app = App::named("app").revision_name("app-blue");
    let site = test.deploy(&app);
    assert_eq!(site.revision(), "app-blue");

    let changed = app.env("COLOUR", "green");
    let refusal = test.kubectl("apply").manifest(&changed).refusal();
    assert!(refusal.contains("spec.template.metadata.name"), "{refusal}");
    test.deploy(&changed.revision_name("app-green"));
    assert_eq!(site.revision(), "app-green");
}

#[test]
fn revision_may_change_its_metadata_but_not_its_spec() {
    let test = Test::shared();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let revision = test.object("revision", "app-00001");
    let refusal = revision.patch(json!({"spec": {"timeoutSeconds": 17}})).refusal();
    assert!(refusal.contains("denied the request") && refusal.contains("spec"), "{refusal}");
    revision.patch(json!({"metadata": {"labels": {"team": "blue"}}})).run();
}
