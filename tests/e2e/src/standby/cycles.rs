//! Requests at random times, while apps fall asleep and wake. The benchmark's `standby_cycles` does it by the thousand.

use std::{thread, time::Duration};

use ebb_e2e_macros::e2e;
use fastrand::Rng;

use super::service::{Mode, Service, soon_idle};
use crate::harness::Test;

const SERVICES: u64 = 4;
const SLEEPS_EACH: usize = 5;

/// Far more than those sleeps take.
const MAX_REQUESTS: usize = 50;

/// An app falls asleep two seconds after the request that woke it.
const GAP_MILLISECONDS: std::ops::Range<u64> = 1900..2300;

/// `sign` is the field of the app's report that changes with a sleep.
fn cycle(mode: Mode, sign: &str) {
    let test = Test::start();
    let run = |seed: u64| {
        let app = soon_idle(&format!("app-{seed}")).annotation("ebb.dev/standby", mode.name());
        let (mut service, mut random, mut sleeps) = (Service::deploy(&test, mode, app), Rng::with_seed(seed), 0);
        for _ in 0..MAX_REQUESTS {
            thread::sleep(Duration::from_millis(random.u64(GAP_MILLISECONDS)));
            // The proxy would send a GET again.
            let report = service.client.try_report(service.client.request("/").method("POST")).unwrap();
            sleeps += usize::from(report["pod"] == service.report["pod"] && report[sign] != service.report[sign]);
            service.report = report;
            if sleeps == SLEEPS_EACH {
                return service.assert_no_restart();
            }
        }
        panic!("app-{seed} slept {sleeps} times in {MAX_REQUESTS} requests");
    };
    thread::scope(|scope| (0..SERVICES).for_each(|seed| drop(scope.spawn(move || run(seed)))));
}

/// A container engine pauses an app with no signal, so there the app cannot count its sleeps.
#[e2e(needs = [Kubelet])]
fn no_request_is_lost_to_a_pause() {
    cycle(Mode::Paused, "resumes");
}

#[e2e]
fn no_request_is_lost_to_a_stop() {
    cycle(Mode::Stopped, "run");
}
