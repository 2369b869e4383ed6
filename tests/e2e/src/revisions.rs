//! Revisions: their names, their immutability and rolling from one to the next.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test};

#[e2e]
fn rollout_under_load_drops_no_request() {
    let test = Test::start();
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

#[e2e]
fn only_a_change_of_template_makes_a_revision() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0");
    let revisions = || test.kubectl("get revisions --output=jsonpath={.items[*].metadata.name}").run();
    test.deploy(&app);
    test.deploy(&app.clone().traffic(json!([{"latestRevision": true, "percent": 100, "tag": "now"}])));
    assert_eq!(revisions(), "app-00001");
    test.deploy(&app.annotation("example.com/note", "metadata alone"));
    assert_eq!(revisions(), "app-00001 app-00002");
}

#[e2e]
fn named_revision_keeps_its_template() {
    let test = Test::start();
    let app = App::named("app").revision_name("app-blue");
    let site = test.deploy(&app);
    assert_eq!(site.revision(), "app-blue");

    let changed = app.env("COLOUR", "green");
    let refusal = test.kubectl("apply").manifest(&changed).refusal();
    assert!(refusal.contains("spec.template.metadata.name"), "{refusal}");
    test.deploy(&changed.revision_name("app-green"));
    assert_eq!(site.revision(), "app-green");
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

#[e2e]
fn template_as_a_go_client_writes_it_back_makes_no_revision() {
    let test = Test::start();
    for (name, revision) in [("plain", ""), ("named", "named-blue")] {
        let app = App::named(name).revision_name(revision).scaling("initial-scale", "0");
        test.deploy(&app.container("resources", json!({"requests": {"cpu": 0.01}})));
        let service = test.object("ksvc", name);
        let mut written = service.get();
        let before = written["status"]["latestCreatedRevisionName"].take();
        written["spec"]["template"]["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": "10m"}, "limits": {}});
        written["spec"]["traffic"][0]["tag"] = "now".into();
        service.patch(json!({"spec": written["spec"]})).run();
        assert_eq!(service.until_ready()["status"]["latestCreatedRevisionName"], before);
    }
}

#[e2e]
fn imported_revision_of_a_higher_generation_is_not_the_latest() {
    let test = Test::start();
    let site = test.deploy(&App::named("app").revision_name("app-new").scaling("initial-scale", "0"));
    let mut old = test.object("revision", "app-new").get();
    old["metadata"]["name"] = "app-old".into();
    old["metadata"]["labels"]["serving.knative.dev/configurationGeneration"] = "7".into();
    old["metadata"]["resourceVersion"].take();
    test.kubectl("create").manifest(old).run();
    test.object("revision", "app-old").until_ready();

    // Whatever its readiness has set off is done once this later change has gone through.
    test.kubectl("label ksvc app step=later").run();
    test.object("kingress", "app").until("has the label", |it| it["metadata"]["labels"]["step"] == "later");
    assert_eq!(test.object("ksvc", "app").until_ready()["status"]["latestReadyRevisionName"], "app-new");
    assert_eq!(site.revision(), "app-new");
}
