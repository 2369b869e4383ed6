//! How traffic moves to a new revision.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::harness::{App, Site, Test, condition, eventually, items, text};

/// The percent that a revision has in a Service's status.
fn share(service: &Value, revision: &str) -> u64 {
    let targets = items(&service["status"]["traffic"]).iter().filter(|target| target["revisionName"] == revision);
    targets.filter_map(|target| target["percent"].as_u64()).sum()
}

#[e2e]
fn rollout_duration_moves_traffic_a_little_at_a_time() {
    const DURATION: &str = "serving.knative.dev/rollout-duration";
    let test = Test::start();
    let traffic = json!([{"latestRevision": true, "percent": 100, "tag": "next"}]);
    let app = App::named("app").own_annotation(DURATION, "10h").traffic(traffic);
    let (site, service) = (test.deploy(&app), test.object("ksvc", "app"));

    test.apply(app.env("GENERATION", "2"));
    let begun = service.until("is rolling out", |it| condition(it, "Ready")["reason"] == "RolloutInProgress");
    assert_eq!([share(&begun, "app-00001"), share(&begun, "app-00002")], [99, 1]);
    let tagged = Site::at(&format!("next-{}", site.host));
    eventually("the tag has moved", || {
        ensure!(tagged.revision() == "app-00002");
        Ok(())
    });
    let early = (0..100).filter(|_| site.revision() == "app-00002").count();
    assert!(early < 12, "{early} of 100 requests went to the 1% revision");

    site.under_load(|| {
        service.kubectl("annotate --overwrite").argument(format!("{DURATION}=100s")).run();
        let first = service.until("has moved on", |it| share(it, "app-00002") > 1);
        let next = service.until("moves by itself", |it| share(it, "app-00002") > share(&first, "app-00002"));
        assert_eq!(share(&next, "app-00001") + share(&next, "app-00002"), 100);
        service.kubectl("annotate --overwrite").argument(format!("{DURATION}=1s")).run();
        assert_eq!(items(&service.until_ready()["status"]["traffic"]).len(), 1);
    });
    assert_eq!(site.revision(), "app-00002");
}

#[e2e]
fn new_revision_is_scaled_to_the_load_before_it_takes_it() {
    let test = Test::start();
    let app = App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "3");
    let site = test.deploy(&app);
    let held: Vec<_> = (0..3).map(|_| site.open_echo()).collect();

    let probe = json!({"httpGet": {"path": "/ready"}});
    // The wait lasts about this long, and a busy controller does not write a status that passes sooner.
    test.apply(app.env("READY_AFTER_MS", "6000").container("readinessProbe", probe));
    let service = test.object("ksvc", "app");
    let waiting = service.until("waits for pods", |it| condition(it, "Ready")["reason"] == "ScalingUp");
    assert_eq!(share(&waiting, "app-00001"), 100);
    assert!(text(&condition(&waiting, "Ready")["message"]).contains("of 3"), "{waiting:#}");

    service.until_ready();
    // No request has reached it yet, so only the load of the one before can have made these.
    test.object("podautoscaler", "app-00002").until_status("actualScale", 3);
    assert_eq!(site.revision(), "app-00002");
    held.into_iter().for_each(|echo| echo.finish());
}

#[e2e(needs = [Quotas])]
fn quota_with_no_room_for_both_revisions_does_not_stop_a_rollout() {
    let test = Test::start();
    test.kubectl("create quota pods --hard=pods=3").run();
    let app = App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "2");
    let site = test.deploy(&app);
    let held: Vec<_> = (0..2).map(|_| site.open_echo()).collect();
    assert_eq!(test.deploy(&app.env("GENERATION", "2")).revision(), "app-00002");
    held.into_iter().for_each(|echo| echo.finish());
}

#[e2e]
fn tags_do_not_wait_for_pods_and_an_annotation_ends_the_wait() {
    let test = Test::start();
    let app = App::named("app");
    let slow = app.clone().scaling("initial-scale", "0").env("READY", "false");
    test.deploy(&slow.container("readinessProbe", json!({"httpGet": {"path": "/ready"}})));
    let site = test.deploy(&app);
    let (held, service) = (site.open_echo(), test.object("ksvc", "app"));
    // A request that spans a report, so that the controller knows of the load.
    site.get("/?sleep=2000");

    test.apply(
        app.traffic(json!([{"revisionName": "app-00001", "percent": 100}, {"latestRevision": true, "tag": "new"}])),
    );
    let waiting = service.until("waits for a pod", |it| condition(it, "Ready")["reason"] == "ScalingUp");
    assert_eq!(share(&waiting, "app-00002"), 100);
    Site::at(&format!("new-{}", site.host)).until_status(StatusCode::OK);

    service.kubectl("annotate").argument("ebb.dev/scale-ahead=0s").run();
    assert_eq!(share(&service.until_ready(), "app-00001"), 100);
    held.finish();
}
