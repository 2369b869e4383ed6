//! The processes of an app that stands by: its children, its sidecars, and what reaches them from outside.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::service::{Mode, Service, in_both_modes};
use crate::harness::{App, Test, environment, eventually};

const SIGUSR1: u8 = 10;

#[e2e(needs = [Kubelet])]
fn children_and_daemons_sleep_and_wake_with_the_app() {
    let test = Test::start();
    in_both_modes(|mode| {
        let mut service = Service::deploy(&test, mode, mode.app().env("CHILDREN", "true"));
        let ask_children = |service: &Service| {
            let ask = |port| service.client.try_get(&format!("/fetch/127.0.0.1:{port}/"));
            [9001, 9002].map(|port| eventually("the child answers", || ask(port)))
        };
        let before = ask_children(&service);
        service.until_processes_sleep("user-container", 3);
        service.wake();
        for (before, after) in before.iter().zip(ask_children(&service)) {
            service.assert_woken(before, &after);
        }
        service.assert_no_restart();
    });
}

/// `sidecar` has the sidecar's fields beyond its name and its image. It must serve on port 9000.
pub fn with_sidecar(mode: Mode, mut sidecar: Value) -> App {
    (sidecar["name"], sidecar["image"]) = ("side".into(), environment::app_image().into());
    let serving = json!({"name": "user-container", "image": sidecar["image"], "ports": [{"containerPort": 8080}]});
    mode.app().spec("containers", json!([sidecar, serving]))
}

#[e2e(needs = [Kubelet])]
fn sidecar_sleeps_too_and_listens_before_the_first_request() {
    let test = Test::start();
    in_both_modes(|mode| {
        let app = with_sidecar(mode, json!({"env": [{"name": "PORT", "value": "9000"}]}));
        let service = Service::deploy(&test, mode, app);
        let before = eventually("the sidecar listens", || service.client.try_get("/fetch/127.0.0.1:9000/"));
        service.until_asleep();
        service.until_processes_sleep("side", 1);
        service.assert_woken(&before, &service.client.get("/fetch/127.0.0.1:9000/"));
    });
}

#[e2e(needs = [Kubelet])]
fn logs_exec_signals_and_exit_codes_are_as_without_standby() {
    let test = Test::start();
    in_both_modes(|mode| {
        let service = Service::deploy(&test, mode, mode.app());
        service.client.get("/say/before");
        // This runs `kubectl exec` in the sleeping pod.
        service.until_asleep();
        service.until_logged("the app spoke", |log| log.starts_with("started\n") && log.contains("before\n"));

        service.set_count(1);
        service.client.get("/say/after");
        assert!(service.try_exec("user-container", "get http://127.0.0.1:8080/").unwrap().contains(service.pod_name()));
        service.try_exec("user-container", &format!("signal {SIGUSR1}")).unwrap();
        let woken = if mode == Mode::Paused { "SIGCONT\n" } else { "SIGTERM\nstarted\n" };
        service.until_logged("the signal came", |log| log.ends_with(&format!("{woken}after\nSIGUSR1\n")));

        service.client.fetch(service.client.request("/exit/42").method("POST")).unwrap();
        assert_eq!(service.until_restarted()["lastState"]["terminated"]["exitCode"], 42);
        eventually("the new run answers", || service.client.try_get("/"));
    });
}
