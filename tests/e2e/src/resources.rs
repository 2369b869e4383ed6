//! A Service and its children, as kubectl shows them.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, Test};

#[e2e]
fn kubectl_knows_short_names_columns_and_categories() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    test.object("revision", "app-00001").until_status("actualReplicas", 1);
    let url = client.url();
    for (names, header, row) in [
        ("ksvc kservice", "URL LATESTCREATED LATESTREADY READY REASON", format!("app {url} app-00001 app-00001 True")),
        ("config cfg", "LATESTCREATED LATESTREADY READY REASON", "app app-00001 app-00001 True".into()),
        (
            "rev",
            "CONFIG NAME GENERATION READY REASON ACTUAL REPLICAS DESIRED REPLICAS",
            "app-00001 app 1 True 1 1".into(),
        ),
        ("rt", "URL READY REASON", format!("app {url} True")),
        ("kpa pa", "DESIREDSCALE ACTUALSCALE READY REASON", "app-00001 1 1 True".into()),
        ("kingress king", "READY REASON", "app True".into()),
    ] {
        for name in names.split(' ') {
            let table = test.kubectl(&format!("get {name}")).run();
            let words = table.split_whitespace().collect::<Vec<_>>().join(" ");
            assert_eq!(words, format!("NAME {header} {row}"), "kubectl get {name}");
        }
    }
    for category in ["all", "knative", "serving"] {
        let listed = test.kubectl(&format!("get {category} --output=name")).run();
        for kind in ["service", "configuration", "revision", "route"] {
            assert!(listed.contains(&format!("{kind}.serving.knative.dev/app")), "no {kind} in {category}: {listed}");
        }
    }
}

#[e2e]
fn every_kind_reports_through_its_status_subresource() {
    let test = Test::start();
    test.deploy(&App::named("app").pods(1));
    for (kind, name) in [
        ("ksvc", "app"),
        ("configuration", "app"),
        ("rt", "app"),
        ("kingress", "app"),
        ("revision", "app-00001"),
        ("podautoscaler", "app-00001"),
    ] {
        let object = test.object(kind, name);
        object.until_ready();
        let patched = object.patch(json!({"status": {"observedGeneration": 99}})).json();
        assert_eq!(patched["status"]["observedGeneration"], patched["metadata"]["generation"], "{patched:#}");
    }
}

#[e2e]
fn deleting_a_service_removes_its_children() {
    let test = Test::start();
    let client = test.deploy(&App::named("app"));
    let children = [
        ("configuration", "app"),
        ("rt", "app"),
        ("kingress", "app"),
        ("svc", "app"),
        ("revision", "app-00001"),
        ("podautoscaler", "app-00001"),
        ("deployment", "app-00001-deployment"),
    ]
    .map(|(kind, name)| test.object(kind, name));
    for child in &children {
        child.get();
    }

    test.kubectl("delete ksvc app").run();
    for child in &children {
        child.until_gone();
    }
    test.until_service_pods("app", 0);
    client.until_status(StatusCode::NOT_FOUND);
}
