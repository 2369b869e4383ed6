//! Standby: the last pod stays, with its app paused or stopped. The test app's image has no shell.

mod cycles;
pub mod endings;
pub mod probes;
pub mod processes;
mod reporting;
mod reservations;
pub mod service;
mod slow_wake;

use std::thread;

use anyhow::ensure;
use ebb_e2e_macros::e2e;

use self::service::{Mode, Service, in_both_modes};
use crate::harness::{App, Test, condition, eventually, text};

#[e2e]
fn app_wakes_in_its_pod_and_only_a_paused_one_keeps_its_memory() {
    let test = Test::start();
    test.restrict();
    in_both_modes(|mode| {
        let mut service = Service::deploy(&test, mode, mode.app().restricted());
        for _ in 0..2 {
            service.until_asleep();
            service.wake();
        }
        service.assert_no_restart();
    });
}

#[e2e]
fn burst_wakes_the_pod_and_scales_out() {
    let test = Test::start();
    in_both_modes(|mode| {
        let app = App::named(mode.name()).annotation("ebb.dev/standby", mode.name()).scaling("window", "6s");
        let service = Service::deploy(&test, mode, app.spec("containerConcurrency", 1).scaling("max-scale", "3"));
        service.until_asleep();
        // Each request keeps its slot, so all three are answered only by three pods.
        let held = thread::scope(|scope| {
            [(); 3].map(|()| scope.spawn(|| service.client.open_echo())).map(|client| client.join().expect("an echo"))
        });
        let pods = held.each_ref().map(|echo| echo.pod.as_str());
        assert_eq!(pods.iter().filter(|pod| **pod == service.pod_name()).count(), 1, "{pods:?}");
        held.into_iter().for_each(|echo| echo.finish());
    });
}

#[e2e]
fn pod_goes_when_its_standby_is_over() {
    let test = Test::start();
    in_both_modes(|mode| {
        let service = Service::deploy(&test, mode, mode.app().annotation("ebb.dev/standby-for", "5s"));
        test.until_service_pods(mode.name(), 0);
        let revision = service.revision().until("has no standby", |it| it["status"]["standby"].is_null());
        assert_eq!(condition(&revision, "Ready")["status"], "True", "{revision:#}");
        eventually("an Event says why the pod went", || {
            let events = test.kubectl("get events --field-selector=reason=StandbyEnded").run();
            ensure!(events.lines().any(|line| line.contains(mode.name()) && line.contains("no request")), "{events}");
            Ok(())
        });
        assert_ne!(text(&service.client.get("/")["pod"]), service.pod_name());
    });
}

#[e2e]
fn standby_that_cannot_work_is_refused_with_the_reason() {
    let test = Test::start();
    let app = || Mode::Paused.app();
    for (app, reason) in [
        (app().annotation("ebb.dev/standby", "frozen"), "paused, stopped or none"),
        (app().annotation("ebb.dev/standby-for", "soon"), "a duration"),
        (app().scaling("min-scale", "1"), "the count is never zero"),
        (app().container("ports", serde_json::json!([{"containerPort": 8012}])), "8012"),
    ] {
        let refusal = test.kubectl("create --dry-run=server").manifest(app).refusal();
        assert!(refusal.contains("ebb.dev/standby") && refusal.contains(reason), "{refusal}");
    }
}
