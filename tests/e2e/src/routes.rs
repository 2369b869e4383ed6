//! Splits and tags. Nothing here retries a request: a Ready Route is being served.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, Site, Test, condition, environment, items, text};

/// Deploys `app-blue`, and returns a template for `app-green`.
fn blue_then_green(test: &Test) -> App {
    test.deploy(&App::named("app").revision_name("app-blue"));
    App::named("app").revision_name("app-green")
}

#[e2e]
fn traffic_splits_by_percent() {
    let test = Test::start();
    let split = json!([{"revisionName": "app-blue", "percent": 80}, {"revisionName": "app-green", "percent": 20}]);
    let site = test.deploy(&blue_then_green(&test).traffic(split));
    let green = (0..400).filter(|_| site.revision() == "app-green").count();
    // Five standard deviations either side of 80: chance fails this about once in a million runs.
    assert!((40..=120).contains(&green), "{green} of 400 requests went to the 20% revision");
}

#[e2e]
fn tag_reaches_a_revision_that_has_no_share() {
    let test = Test::start();
    let traffic = json!([
        {"revisionName": "app-blue", "percent": 100},
        {"latestRevision": true, "percent": 0, "tag": "next"},
    ]);
    let green = blue_then_green(&test);
    let site = test.deploy(&green.clone().traffic(traffic.clone()));
    let tagged = Site::at(&format!("next-{}", site.host));

    let service = test.object("ksvc", "app").get();
    let target = items(&service["status"]["traffic"]).iter().find(|target| target["tag"] == "next").expect("the tag");
    assert_eq!((text(&target["revisionName"]), text(&target["url"])), ("app-green", tagged.url().as_str()));
    assert_eq!(tagged.revision(), "app-green");
    for _ in 0..30 {
        assert_eq!(site.revision(), "app-blue");
    }

    let red = green.revision_name("app-red");
    test.deploy(&red.clone().traffic(traffic));
    assert_eq!(tagged.revision(), "app-red", "latestRevision follows the template");

    test.deploy(&red.traffic(json!([{"latestRevision": true, "percent": 100}])));
    assert_eq!(site.revision(), "app-red");
    assert_eq!(tagged.status("/"), StatusCode::NOT_FOUND);
}

#[e2e]
fn route_waits_for_its_configuration_with_no_service() {
    let test = Test::start();
    test.apply(json!({
        "apiVersion": "serving.knative.dev/v1", "kind": "Route", "metadata": {"name": "front"},
        "spec": {"traffic": [{"configurationName": "back", "percent": 100}]},
    }));
    let route = test.object("rt", "front");
    assert_eq!(condition(&route.until_condition("Ready", "False"), "Ready")["reason"], "ConfigurationMissing");

    test.apply(json!({
        "apiVersion": "serving.knative.dev/v1", "kind": "Configuration", "metadata": {"name": "back"},
        "spec": {"template": {"spec": {"containers": [{"image": environment::app_image()}]}}},
    }));
    assert_eq!(Site::at(text(&route.until_ready()["status"]["url"])).revision(), "back-00001");
}

#[e2e]
fn new_tag_does_not_take_the_host_of_another_service() {
    let test = Test::start();
    let (older, younger) = (test.deploy(&App::named("app")), test.deploy(&App::named("next-app")));
    test.apply(App::named("app").traffic(json!([{"latestRevision": true, "percent": 100, "tag": "next"}])));
    let refused = test.object("ksvc", "app").until_condition("Ready", "False");
    assert!(text(&condition(&refused, "Ready")["message"]).contains(r#"the Route "next-app""#), "{refused:#}");
    assert_eq!([older.revision(), younger.revision()], ["app-00001", "next-app-00001"]);
}

#[e2e(needs = [Gateways])]
fn class_that_nothing_serves_is_not_ready() {
    let test = Test::start();
    let site = test.deploy(&App::named("app"));
    let service = test.object("ksvc", "app");
    service.kubectl("annotate").argument("networking.knative.dev/ingress.class=other.example.com").run();
    service.until("waits for the class", |it| condition(it, "Ready")["message"].to_string().contains("other.example"));
    service.kubectl("annotate").argument("networking.knative.dev/ingress.class-").run();
    service.until_ready();
    assert_eq!(site.revision(), "app-00001");
}
