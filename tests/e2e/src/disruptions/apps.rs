//! An app that hangs, resets, freezes or dies.

use ebb_e2e_macros::e2e;
use http::StatusCode;

use super::{signal, single_slot, with_load_on_another_service};
use crate::harness::{App, Test, eventually, system, text};

#[e2e(needs = [Replicas, Node])]
fn frozen_pod_is_avoided_and_used_again_once_it_runs() {
    let test = Test::start();
    let client = test.deploy(&App::named("frozen").pods(2).spec("timeoutSeconds", 5));
    let client = client.at_proxy(&system::pods_of("proxy")[0]);
    let pod = client.get("/")["pod"].take();
    let until_answered = |by_it: bool| {
        eventually("the pod answers, or the other", || {
            let report = client.try_get("/")?;
            anyhow::ensure!((report["pod"] == pod) == by_it, "{} answered", report["pod"]);
            Ok(())
        })
    };
    until_answered(false);

    let app = [&*format!("HOSTNAME={}", text(&pod)), "PORT=8080"];
    signal("-STOP", &app);
    let failed = (0..60).filter(|_| client.status("/") != StatusCode::OK).take(5).count();
    signal("-CONT", &app);
    assert!((1..5).contains(&failed), "{failed} requests failed");
    until_answered(true);
}

/// It has one slot, so a leaked one would leave nothing to answer with.
#[e2e(needs = [Replicas])]
fn broken_app_gets_an_error_and_leaks_no_slot() {
    let test = Test::start();
    let client = test.deploy(&single_slot().spec("responseStartTimeoutSeconds", 5));
    with_load_on_another_service(&test, || {
        assert_eq!(client.status("/?sleep=600000"), StatusCode::GATEWAY_TIMEOUT);
        for count in 1..=6 {
            assert_eq!(client.fetch(client.request("/hang-up").method("POST")).unwrap().0, StatusCode::BAD_GATEWAY);
            assert_eq!(client.get("/")["hangUps"], count, "a request was sent twice");
        }
        let cut = client.fetch(client.request("/die")).expect_err("a response that does not look whole");
        assert!(format!("{cut:#}").contains("reading a body"), "{cut:#}");
        client.until_status(StatusCode::OK);
    });
}
