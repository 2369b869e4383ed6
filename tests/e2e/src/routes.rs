//! Splits and tags. Nothing here retries a request: a Ready Route is being served.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::harness::{App, HttpClient, Test, items, text};

/// Deploys `app-blue`, and returns a template for `app-green`.
fn blue_then_green(test: &Test) -> App {
    test.deploy(&App::named("app").revision_name("app-blue"));
    App::named("app").revision_name("app-green")
}

#[e2e]
fn traffic_splits_by_percent() {
    let test = Test::start();
    let split = json!([{"revisionName": "app-blue", "percent": 80}, {"revisionName": "app-green", "percent": 20}]);
    let client = test.deploy(&blue_then_green(&test).traffic(split));
    let green = (0..400).filter(|_| client.revision() == "app-green").count();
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
    let client = test.deploy(&green.clone().traffic(traffic.clone()));
    let tagged = HttpClient::at(&format!("next-{}", client.host));

    let service = test.object("ksvc", "app").get();
    let target = items(&service["status"]["traffic"]).iter().find(|target| target["tag"] == "next").expect("the tag");
    assert_eq!((text(&target["revisionName"]), text(&target["url"])), ("app-green", tagged.url().as_str()));
    assert_eq!(tagged.revision(), "app-green");
    for _ in 0..30 {
        assert_eq!(client.revision(), "app-blue");
    }

    let red = green.revision_name("app-red");
    test.deploy(&red.clone().traffic(traffic));
    assert_eq!(tagged.revision(), "app-red", "latestRevision follows the template");

    test.deploy(&red.traffic(json!([{"latestRevision": true, "percent": 100}])));
    assert_eq!(client.revision(), "app-red");
    assert_eq!(tagged.status("/"), StatusCode::NOT_FOUND);
}
