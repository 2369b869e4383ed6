//! Manifests and clients of `serving.knative.dev/v1alpha1`.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Object, Test, condition, ebb, environment, eventually, items, text};

const APPLIES: [&str; 2] = ["apply", "apply --server-side --force-conflicts"];

fn manifest(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "serving.knative.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// It starts no pod until it is asked.
fn configuration(mut revision: Value) -> Value {
    revision["container"]["image"] = environment::app_image().into();
    let metadata = json!({"annotations": {"autoscaling.knative.dev/initial-scale": "0"}});
    json!({"revisionTemplate": {"metadata": metadata, "spec": revision}})
}

fn service(mode: &str, mut fields: Value, revision: Value) -> Value {
    fields["configuration"] = configuration(revision);
    manifest("Service", "app", json!({mode: fields}))
}

fn run_latest(revision: Value) -> Value {
    service("runLatest", json!({}), revision)
}

fn inline(revision: Value) -> Value {
    let mut template = configuration(revision)["revisionTemplate"].take();
    let spec = template["spec"].as_object_mut().expect("a spec");
    let container = spec.remove("container");
    spec.insert("containers".into(), json!([container]));
    manifest("Service", "app", json!({"template": template}))
}

fn older(test: &Test, plural: &str, name: &str) -> Object {
    test.object(&format!("{plural}.v1alpha1.serving.knative.dev"), name)
}

fn forms(service: &Value) -> Vec<&str> {
    service["spec"].as_object().expect("a spec").keys().map(String::as_str).collect()
}

#[e2e]
fn a_service_is_served_and_read_in_both_versions() {
    let test = Test::start();
    let mut written = run_latest(json!({"concurrencyModel": "Single"}));
    written["spec"]["generation"] = 1.into();
    let applied = ebb(&format!("apply --namespace {}", test.name)).manifest(&written).json();
    assert_eq!(applied["objects"][0]["ready"], true);

    let (old, new) = (older(&test, "services", "app").get(), test.object("ksvc", "app").get());
    assert_eq!(HttpClient::at(text(&old["status"]["domain"])).revision(), "app-00001");
    assert_eq!(format!("http://{}", text(&old["status"]["address"]["hostname"])), new["status"]["address"]["url"]);
    assert_eq!(forms(&old), ["generation", "runLatest"]);
    assert_eq!(old["spec"]["runLatest"]["configuration"]["revisionTemplate"]["spec"]["concurrencyModel"], "Single");
    assert_eq!(new["apiVersion"], "serving.knative.dev/v1");
    assert_eq!(new["spec"]["template"]["spec"]["containerConcurrency"], 1);

    let revisions = test.kubectl("get revisions.v1alpha1.serving.knative.dev").json();
    let [revision] = items(&revisions["items"]) else { panic!("expected one Revision: {revisions:#}") };
    assert_eq!(revision["spec"]["container"]["image"], environment::app_image());
    assert!(older(&test, "routes", "app").kubectl("get").run().contains(text(&new["status"]["url"])));
    let explained = test.kubectl("explain ksvc.spec.release --api-version=serving.knative.dev/v1alpha1").run();
    assert!(explained.contains("rolloutPercent"), "{explained}");

    let owner =
        json!({"apiVersion": old["apiVersion"], "kind": "Service", "name": "app", "uid": old["metadata"]["uid"]});
    let metadata = json!({"name": "owned", "ownerReferences": [owner]});
    test.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    test.kubectl("delete").manifest(&written).run();
    test.object("configmap", "owned").until_gone();
    test.object("revision", "app-00001").until_gone();
}

#[e2e]
fn a_service_goes_through_every_mode() {
    for apply in APPLIES {
        let test = Test::start();
        let (object, route) = (older(&test, "services", "app"), test.object("rt", "app"));
        let step = |manifest: Value, expected: Value| {
            test.kubectl(apply).manifest(&manifest).run();
            let service = object.until_ready();
            assert_eq!(forms(&service)[0], forms(&manifest)[0], "{apply}");
            let targets = items(&service["status"]["traffic"]).iter();
            let targets = targets.map(|target| json!([target["name"], target["revisionName"], target["percent"]]));
            assert_eq!(Value::from_iter(targets), expected, "{apply}");
        };
        let (one, two, changed) = ("app-00001", "app-00002", || json!({"timeoutSeconds": 9}));
        step(run_latest(json!({})), json!([[null, one, 100]]));
        step(service("pinned", json!({"revisionName": one}), changed()), json!([[null, one, 100]]));
        for (fields, expected) in [
            (
                json!({"revisions": [one, "@latest"], "rolloutPercent": 20}),
                json!([["current", one, 80], ["candidate", two, 20]]),
            ),
            (json!({"revisions": [one, two]}), json!([["current", one, 100], ["candidate", two, 0]])),
            (
                json!({"revisions": [one, two], "rolloutPercent": 5}),
                json!([["current", one, 95], ["candidate", two, 5]]),
            ),
            (json!({"revisions": [two]}), json!([["current", two, 100]])),
        ] {
            step(
                service("release", fields, changed()),
                [items(&expected), &[json!(["latest", two, 0])]].concat().into(),
            );
        }
        step(inline(changed()), json!([[null, two, 100]]));

        step(manifest("Service", "app", json!({"manual": {}})), json!([[null, two, 100]]));
        route.patch(json!({"spec": {"traffic": [{"revisionName": one, "percent": 100}]}})).run();
        object.until("reports the Route's traffic", |it| it["status"]["traffic"][0]["revisionName"] == one);
        assert_eq!(route.until_ready()["spec"]["traffic"][0]["revisionName"], one);
        step(run_latest(changed()), json!([[null, two, 100]]));
    }
}

#[e2e]
fn applying_again_changes_nothing() {
    for apply in APPLIES {
        let test = Test::start();
        let revision = || json!({"concurrencyModel": "Multi", "generation": 1, "container": {"env": null}});
        let traffic = json!([{"name": "blue", "configurationName": "back", "percent": 100}]);
        let manifests = [
            ("services", service("release", json!({"revisions": ["@latest"]}), revision())),
            ("configurations", manifest("Configuration", "back", configuration(revision()))),
            ("routes", manifest("Route", "front", json!({"traffic": traffic}))),
        ];
        for (plural, manifest) in manifests {
            let object = older(&test, plural, text(&manifest["metadata"]["name"]));
            test.kubectl(apply).manifest(&manifest).run();
            let before = object.until_ready();
            test.kubectl(apply).manifest(&manifest).run();
            eventually("no write of the status conflicts", || test.kubectl("replace").manifest(object.get()).try_run());
            let after = object.get();
            assert_eq!((&after["spec"], &after["metadata"]["generation"]), (&before["spec"], &json!(1)), "{apply}");
        }
        assert_eq!(test.object("rt", "front").get()["spec"]["traffic"][0]["tag"], "blue");
    }
}

#[e2e]
fn a_field_can_be_written_another_way() {
    for apply in APPLIES {
        let test = Test::start();
        let stored = |revision: Value| {
            test.kubectl(apply).manifest(run_latest(revision)).run();
            test.object("ksvc", "app").get()["spec"]["template"]["spec"].take()
        };
        for (revision, limit) in [
            (json!({}), 0),
            (json!({"concurrencyModel": "Single"}), 1),
            (json!({"containerConcurrency": 5}), 5),
            (json!({"concurrencyModel": "Single"}), 1),
            (json!({}), 0),
        ] {
            assert_eq!(stored(revision)["containerConcurrency"], limit, "{apply}");
        }
        let probed = stored(json!({"container": {"readinessProbe": {"httpGet": {"path": "/"}}}}));
        assert!(probed["containers"][0]["readinessProbe"]["tcpSocket"].is_null(), "{apply}: {probed:#}");
    }
}

#[e2e]
fn an_edit_through_v1_shows_and_the_old_manifest_undoes_it() {
    for apply in APPLIES {
        let test = Test::start();
        let (old, new) = (older(&test, "services", "app"), test.object("ksvc", "app"));
        let written = run_latest(json!({"concurrencyModel": "Single"}));
        test.kubectl(apply).manifest(&written).run();
        let before = old.get();

        let traffic = json!([{"latestRevision": true, "percent": 100, "tag": "next"}]);
        new.patch(json!({"spec": {"traffic": traffic, "template": {"spec": {"containerConcurrency": 3}}}})).run();
        assert_eq!(old.get()["spec"], new.get()["spec"]);
        test.kubectl(apply).manifest(&written).run();
        assert_eq!(old.get()["spec"], before["spec"], "{apply}");

        let path = "/spec/runLatest/configuration/revisionTemplate/spec/concurrencyModel";
        let patch = json!([{"op": "replace", "path": path, "value": "Multi"}]);
        old.kubectl("patch --type=json").argument(format!("--patch={patch}")).run();
        assert_eq!(new.get()["spec"]["template"]["spec"]["containerConcurrency"], 0);
    }
}

#[e2e]
fn a_converted_manifest_takes_over_with_no_new_revision() {
    let revision = || json!({"concurrencyModel": "Single"});
    for apply in APPLIES {
        for written in [service("release", json!({"revisions": ["@latest"]}), revision()), inline(revision())] {
            let test = Test::start();
            test.kubectl(apply).manifest(&written).run();
            let before = test.object("ksvc", "app").until_ready();
            let converted = ebb("convert").manifest(&written).run();
            assert!(!converted.contains("v1alpha1"), "{converted}");
            test.kubectl(apply).manifest(converted).run();
            assert_eq!(test.object("ksvc", "app").get()["spec"], before["spec"], "{apply}");
        }
    }
}

#[e2e]
fn a_manifest_of_either_version_replaces_one_of_the_other() {
    for apply in APPLIES {
        let test = Test::start();
        let app = App::named("app").scaling("initial-scale", "0");
        for _ in 0..2 {
            test.kubectl(apply).manifest(&app).run();
            assert_eq!(test.object("ksvc", "app").until_ready()["status"]["latestReadyRevisionName"], "app-00001");
            test.kubectl(apply).manifest(service("pinned", json!({"revisionName": "app-00001"}), json!({}))).run();
            assert_eq!(forms(&older(&test, "services", "app").until_ready()), ["pinned"], "{apply}");
        }
    }
}

#[e2e]
fn a_refusal_names_the_field_as_it_was_written() {
    let mut two_modes = run_latest(json!({}));
    two_modes["spec"]["manual"] = json!({});
    let revision = "spec.runLatest.configuration.revisionTemplate.spec";
    let cases = [
        (two_modes, "spec: may have only one of runLatest and manual".to_owned()),
        (manifest("Service", "app", json!({"generation": 1})), "spec: needs one of runLatest".into()),
        (
            service("release", json!({"revisions": ["a", "b"], "rolloutPercent": 100}), json!({})),
            "spec.release.rolloutPercent: ".into(),
        ),
        (run_latest(json!({"containers": [{}]})), format!("{revision}: may have only one of container and containers")),
        (run_latest(json!({"timeoutSeconds": -1})), format!("{revision}.timeoutSeconds: ")),
        (run_latest(json!({"container": {"stdin": true}})), format!("{revision}.container.stdin: ")),
        (run_latest(json!({"container": {"imagee": "a"}})), "imagee".into()),
    ];
    for apply in APPLIES {
        let test = Test::start();
        // First as a new object, and then as a change.
        for _ in 0..2 {
            for (manifest, expected) in &cases {
                let refusal = test.kubectl(apply).manifest(manifest).refusal();
                assert!(refusal.contains(expected), "{apply}: {refusal}");
            }
            test.kubectl(apply).manifest(run_latest(json!({}))).run();
        }
    }
}

#[e2e]
fn a_service_that_was_always_manual_makes_nothing() {
    let test = Test::start();
    test.apply(manifest("Service", "app", json!({"manual": {}})));
    let service = test.object("ksvc", "app");
    assert_eq!(condition(&service.until_condition("Ready", "False"), "Ready")["reason"], "Manual");
    assert_eq!(test.kubectl("get configurations,rt --output=name").run(), "");
    let refusal = service.kubectl("annotate").argument("v1alpha1.ebb.dev/manual-").refusal();
    assert!(refusal.contains("spec.template.spec.containers"), "{refusal}");
}
