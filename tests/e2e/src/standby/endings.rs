//! A sleeping pod is deleted or evicted, or loses its helper.

use std::io::Read;

use ebb_e2e_macros::e2e;
use serde_json::json;

use super::service::{Mode, Service, in_both_modes};
use crate::harness::{Test, kubectl, signal};

/// Has `remove` begin the deletion of a sleeping pod, and returns what the app printed from then on.
#[track_caller]
pub fn last_words(test: &Test, service: &Service, remove: impl FnOnce()) -> String {
    let before = service.until_logged("the app has started", |log| !log.is_empty());
    let mut follower = test.kubectl(&format!("logs --follow {}", service.pod_name())).spawn();
    let (mut log, mut words) = (follower.stdout.take().expect("a pipe"), String::new());
    log.read_exact(&mut before.into_bytes()).expect("the log so far");

    remove();
    // The grace period is 300 s, longer than this waits.
    service.pod().until_gone();
    log.read_to_string(&mut words).and_then(|_| follower.wait()).expect("the rest of the log");
    words
}

#[e2e(needs = [Kubelet])]
fn deleted_or_evicted_pod_ends_a_paused_app_gracefully_and_starts_no_stopped_one() {
    let test = Test::start();
    in_both_modes(|mode| {
        let expected = if mode == Mode::Paused { "SIGCONT\nSIGTERM\n" } else { "" };
        let mut service = Service::deploy(&test, mode, mode.app());
        service.until_asleep();
        assert_eq!(last_words(&test, &service, || drop(service.pod().kubectl("delete --wait=false").run())), expected);

        service.report = service.client.get("/");
        service.until_asleep();
        let evict = || {
            let eviction =
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": service.pod_name()}});
            let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", test.name, service.pod_name());
            kubectl(&format!("create --raw {path}")).manifest(eviction).run();
        };
        assert_eq!(last_words(&test, &service, evict), expected);
    });
}

#[e2e(needs = [Node])]
fn killed_helper_leaves_no_app_asleep() {
    let test = Test::start();
    in_both_modes(|mode| {
        let mut service = Service::deploy(&test, mode, mode.app());
        service.until_asleep();
        let before = service.until_logged("the app has started", |log| !log.is_empty());
        signal("-KILL", &[&format!("EBB_POD_NAME={}", service.pod_name())]);
        let woken = before + if mode == Mode::Paused { "SIGCONT\n" } else { "started\n" };
        service.until_logged("the app has woken with no request", |log| log.starts_with(&woken));

        // Only the new helper can have put it to sleep again.
        service.until_asleep();
        service.pod().until_ready();
        service.wake();
    });
}
