//! The bundled rollout strategies.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::{
    harness::{App, HttpClient, Test, condition, ebb, eventually, items, text},
    healing::create_quota,
    ingress::Entry,
    rollouts::traffic_percent,
};

pub const ROLLOUT: &str = "ebb.dev/rollout";

/// Returns how many requests have failed during `action`.
pub fn failures_during(client: &HttpClient, action: impl FnOnce()) -> usize {
    let ask = |client: &HttpClient| Ok(client.fetch(client.request("/flaky?sleep=20"))?.0);
    client.under_load_of(ask, action).into_iter().filter(|status| *status != StatusCode::OK).count()
}

fn check_canary(entry: Entry) {
    let (test, app) = (Test::start(), entry.app("app").pods(1).service_annotation(ROLLOUT, "canary"));
    let (client, service) = (entry.client(test.deploy(&app)), test.object("ksvc", "app"));
    let apply = |app: &App| ebb(&format!("apply --timeout 150s --namespace {}", test.name)).manifest(app);

    let bad = app.clone().env("FAIL_EVERY", "3").service_annotation("rollout.ebb.dev/steps", "5, 20");
    let failures = failures_during(&client, || {
        let said = apply(&bad).refusal();
        assert!(
            said.contains("was rolled back to \"app-00001\"") && said.contains("The old one failed 0 of"),
            "{said}"
        );
    });
    assert!((5..=50).contains(&failures), "{failures} requests failed");
    let withdrawn = service.get();
    assert_eq!((&withdrawn["metadata"]["generation"], traffic_percent(&withdrawn, "app-00001")), (&2.into(), 100));
    eventually("the Service has an Event", || {
        let events = test.kubectl("get events").json();
        let is_wanted =
            |event: &&Value| event["involvedObject"]["kind"] == "Service" && event["reason"] == "RolledBack";
        ensure!(
            items(&events["items"]).iter().filter(is_wanted).any(|it| text(&it["message"]).contains("%)")),
            "{events}"
        );
        Ok(())
    });
    test.object("revision", "app-00002")
        .until("is out of use", |it| it["metadata"]["labels"]["serving.knative.dev/routingState"] == "reserve");

    // A busy machine may slow either revision down.
    let quick = [("steps", "10, 50"), ("step-time", "2s"), ("max-slowdown", "1000")];
    let good =
        quick.iter().fold(app, |app, (name, value)| app.service_annotation(&format!("rollout.ebb.dev/{name}"), value));
    assert_eq!(failures_during(&client, || drop(apply(&good).run())), 0);
    assert_eq!(client.revision(), "app-00003");
}

#[e2e]
fn canary_withdraws_a_bad_release_and_finishes_a_good_one() {
    check_canary(Entry::Direct);
}

#[e2e(needs = [Gateways])]
fn canary_works_behind_a_gateway() {
    check_canary(Entry::Kourier);
}

fn replacing(app: &App) -> App {
    app.clone().service_annotation(ROLLOUT, "replace").service_annotation("rollout.ebb.dev/settle-time", "1s")
}

#[e2e]
fn replace_never_has_more_pods_than_before() {
    let (test, app) = (Test::start(), App::named("app").pods(2));
    let (client, service) = (test.deploy(&app), test.object("ksvc", "app"));
    client.under_load(|| {
        test.apply(replacing(&app).env("GENERATION", "2"));
        eventually("the rollout has ended", || {
            let pods = test.kubectl("get pods").json();
            let running = items(&pods["items"])
                .iter()
                .filter(|pod| ["Pending", "Running"].contains(&text(&pod["status"]["phase"])));
            assert!(running.count() <= 2, "{pods:#}");
            let service = service.get();
            ensure!(condition(&service, "RolledOut")["status"] == "True", "{service:#}");
            Ok(())
        });
    });
    assert_eq!(client.revision(), "app-00002");
}

#[e2e]
fn replace_brings_the_old_revision_back_and_loses_no_request() {
    let (test, app) = (Test::start(), replacing(&App::named("app").pods(1)));
    let client = test.deploy(&app);
    let reports = client.under_load(|| {
        let said = ebb(&format!("apply --namespace {}", test.name)).manifest(app.env("CRASH", "typo")).refusal();
        assert!(said.lines().any(|line| line.contains("was rolled back") && line.contains("typo")), "{said}");
    });
    assert!(reports.iter().all(|report| report["env"]["K_REVISION"] == "app-00001"));
    assert_ne!(client.get("/")["pod"], reports[0]["pod"]);
    test.until_service_pods("app", 1);
}

#[e2e]
fn replace_judges_a_release_whose_start_outlasts_the_requests_that_wait_for_it() {
    let app = App::named("app").pods(1).spec("timeoutSeconds", 2).service_annotation(ROLLOUT, "replace");
    let test = Test::start();
    let client = test.deploy(&app);
    let slow = app.env("READY_AFTER_MS", "6000").container("readinessProbe", json!({"httpGet": {"path": "/ready"}}));
    failures_during(&client, || {
        let said = ebb(&format!("apply --namespace {}", test.name)).manifest(slow.env("FAIL_EVERY", "1")).refusal();
        assert!(said.contains("it fails too many requests") && said.contains("for want of a pod"), "{said}");
    });
}

#[e2e(needs = [Gateways, Quotas])]
fn rollout_without_room_names_replace_which_then_completes_it() {
    let (test, app) = (Test::start(), Entry::Kourier.app("app").scaling("min-scale", "1"));
    create_quota(&test, "pods=1");
    let client = Entry::Kourier.client(test.deploy(&app));
    let apply = |app: &App| ebb(&format!("apply --timeout 150s --namespace {}", test.name)).manifest(app);
    let next = app.env("GENERATION", "2");
    let said = apply(&next).refusal();
    assert!(said.contains("exceeded quota") && said.contains("`ebb.dev/rollout: replace`"), "{said}");

    client.under_load(|| drop(apply(&replacing(&next)).run()));
    assert_eq!(client.revision(), "app-00002");
    client.under_load(|| drop(apply(&replacing(&next).env("AGAIN", "yes")).run()));
    assert_eq!(client.revision(), "app-00003");

    let by_hand = replacing(&next).env("AGAIN", "yes").traffic(json!([{"revisionName": "app-00002", "percent": 100}]));
    client.under_load(|| drop(apply(&by_hand).run()));
    assert_eq!(client.revision(), "app-00002");
}
