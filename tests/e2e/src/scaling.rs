//! Scaling by the default policy, and the limit on a pod's concurrency.

use std::thread;

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::Value;

use crate::harness::{App, Test, condition, eventually, text};

#[e2e]
fn idle_service_goes_to_zero_and_wakes() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").scaling("window", "6s"));
    let before = client.get("/");

    let revision = test.object("revision", "app-00001");
    let idle = revision.until_condition("Active", "False");
    assert_eq!(condition(&idle, "Active")["reason"], "NoTraffic");
    test.until_service_pods("app", 0);
    for object in [revision.get(), test.object("ksvc", "app").get()] {
        assert_eq!(condition(&object, "Ready")["status"], "True", "{object:#}");
    }

    let echo = client.open_echo();
    assert_ne!(before["pod"], echo.pod);
    revision.until_condition("Active", "True");
    echo.finish();
}

#[e2e]
fn concurrency_scales_out_and_back() {
    let test = Test::start();
    let app = App::named("app").scaling("window", "6s").scaling("min-scale", "1").scaling("max-scale", "3");
    let client = test.deploy(&app.scaling("target", "2"));
    let held: Vec<_> = (0..10).map(|_| client.open_echo()).collect();

    let autoscaler = test.object("podautoscaler", "app-00001");
    let scaled = autoscaler.until_status("actualScale", 3);
    assert_eq!(scaled["status"]["desiredScale"], 3, "ten requests want more than max-scale allows");
    assert!(!text(&scaled["status"]["reason"]).is_empty());
    eventually("a new pod answers", || {
        ensure!(client.get("/")["pod"] != held[0].pod, "the first pod answered");
        Ok(())
    });

    held.into_iter().for_each(|echo| echo.finish());
    autoscaler.until_status("actualScale", 1);
}

#[e2e]
fn request_rate_scales_out() {
    let test = Test::start();
    let client =
        test.deploy(&App::named("app").scaling("metric", "rps").scaling("target", "8").scaling("max-scale", "2"));
    // Four requests at once are below a target of 8, so only their rate can add the pod.
    client.under_load(|| {
        test.object("podautoscaler", "app-00001").until_status("actualScale", 2);
    });
}

#[e2e]
fn queued_request_gets_a_pod_of_its_own() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "2"));
    let held = client.open_echo();
    assert_ne!(client.get("/")["pod"], held.pod);
    held.finish();
}

#[e2e]
fn requests_that_already_wait_go_to_a_pod_that_comes_later() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "1"));
    let (held, autoscaler) = (client.open_echo(), test.object("podautoscaler", "app-00001"));
    let reports = thread::scope(|scope| {
        let waiting = scope.spawn(|| client.get_at_once(5, "/"));
        autoscaler.until_status("queued", 5);
        autoscaler.kubectl("annotate --overwrite").argument("autoscaling.knative.dev/max-scale=2").run();
        waiting.join().expect("five answers")
    });
    assert!(reports.iter().all(|report| report["pod"] != held.pod));
    held.finish();
}

#[e2e]
fn shrinking_removes_the_idle_pods() {
    let test = Test::start();
    let app = App::named("app").spec("containerConcurrency", 1).scaling("max-scale", "4").scaling("window", "6s");
    let client = test.deploy(&app.scaling("target-utilization-percentage", "100"));
    // Left to itself, Kubernetes removes the youngest pods, which are the ones that stay busy here.
    let mut held: Vec<_> = (0..4).map(|_| client.open_echo()).collect();
    held.drain(..2).for_each(|echo| echo.finish());

    let pods = test.until_service_pods("app", 2);
    for mut echo in held {
        let pod = pods.iter().find(|pod| pod["metadata"]["name"] == echo.pod).expect("the busy pod");
        assert!(pod["metadata"]["deletionTimestamp"].is_null(), "{pod:#}");
        echo.exchange(b"still here");
    }
}

#[e2e]
fn pod_never_exceeds_container_concurrency() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).spec("containerConcurrency", 2));
    let reports = client.get_at_once(24, "/?sleep=200");
    assert_eq!(reports.iter().map(|report| &report["peak"]).filter_map(Value::as_u64).max(), Some(2));
}
