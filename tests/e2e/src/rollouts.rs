//! How traffic moves to a new revision.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, condition, eventually, items, text};

/// The percent that a revision has in a Service's status.
pub fn traffic_percent(service: &Value, revision: &str) -> u64 {
    let targets = items(&service["status"]["traffic"]).iter().filter(|target| target["revisionName"] == revision);
    targets.filter_map(|target| target["percent"].as_u64()).sum()
}

#[e2e]
fn rollout_duration_moves_traffic_a_little_at_a_time() {
    const DURATION: &str = "serving.knative.dev/rollout-duration";
    let test = Test::start();
    let traffic = json!([{"latestRevision": true, "percent": 100, "tag": "next"}]);
    let app = App::named("app").service_annotation(DURATION, "10h").traffic(traffic);
    let (client, service) = (test.deploy(&app), test.object("ksvc", "app"));

    test.apply(app.env("GENERATION", "2"));
    let begun = service.until("is rolling out", |it| condition(it, "Ready")["reason"] == "RolloutInProgress");
    assert_eq!([traffic_percent(&begun, "app-00001"), traffic_percent(&begun, "app-00002")], [99, 1]);
    let tagged = HttpClient::at(&format!("next-{}", client.host));
    eventually("the tag has moved", || {
        ensure!(tagged.revision() == "app-00002");
        Ok(())
    });
    let early = (0..100).filter(|_| client.revision() == "app-00002").count();
    assert!(early < 12, "{early} of 100 requests went to the 1% revision");

    client.under_load(|| {
        service.kubectl("annotate --overwrite").argument(format!("{DURATION}=100s")).run();
        let first = service.until("has moved on", |it| traffic_percent(it, "app-00002") > 1);
        let next = service
            .until("moves by itself", |it| traffic_percent(it, "app-00002") > traffic_percent(&first, "app-00002"));
        assert_eq!(traffic_percent(&next, "app-00001") + traffic_percent(&next, "app-00002"), 100);
        service.kubectl("annotate --overwrite").argument(format!("{DURATION}=1s")).run();
        assert_eq!(items(&service.until_ready()["status"]["traffic"]).len(), 1);
    });
    assert_eq!(client.revision(), "app-00002");
}

#[e2e]
fn new_revision_is_scaled_to_the_load_before_it_takes_it() {
    let test = Test::start();
    let app = App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "3");
    let client = test.deploy(&app);
    let held: Vec<_> = (0..3).map(|_| client.open_echo()).collect();

    let probe = json!({"httpGet": {"path": "/ready"}});
    // The wait lasts about this long, and a busy controller does not write a status that passes sooner.
    test.apply(app.env("READY_AFTER_MS", "6000").container("readinessProbe", probe));
    let service = test.object("ksvc", "app");
    let waiting = service.until("waits for pods", |it| condition(it, "Ready")["reason"] == "ScalingUp");
    assert_eq!(traffic_percent(&waiting, "app-00001"), 100);
    assert!(text(&condition(&waiting, "Ready")["message"]).contains("of 3"), "{waiting:#}");

    service.until_ready();
    // No request has reached it yet, so only the load of the one before can have made these.
    test.object("podautoscaler", "app-00002").until_status("actualScale", 3);
    assert_eq!(client.revision(), "app-00002");
    held.into_iter().for_each(|echo| echo.finish());
}
