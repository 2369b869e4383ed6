//! Liveness probes of an app that stands by.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::service::{Service, in_both_modes};
use crate::harness::{Test, eventually, kubectl, text};

/// In seconds, it is also all the time that the app has to start listening.
const FAILURE_THRESHOLD: u32 = 4;

/// Waits until the container has passed `count` more liveness probes, by the kubelet's own count.
#[track_caller]
pub fn until_probed(test: &Test, service: &Service, container: &str, count: u32) {
    let node = service.pod().get()["spec"]["nodeName"].take();
    let labels = [
        format!(r#"prober_probe_total{{container="{container}",namespace="{}""#, test.name),
        format!(r#"pod="{}""#, service.pod_name()),
        r#"probe_type="Liveness",result="successful""#.into(),
    ];
    let passed = || -> u32 {
        let metrics = kubectl(&format!("get --raw /api/v1/nodes/{}/proxy/metrics/probes", text(&node))).run();
        let line = metrics.lines().find(|line| labels.iter().all(|label| line.contains(label)));
        line.and_then(|line| line.rsplit(' ').next()?.parse().ok()).unwrap_or(0)
    };
    let wanted = passed() + count;
    eventually(&format!("{container} has passed {wanted} liveness probes"), || {
        let passed = passed();
        ensure!(passed >= wanted, "it has passed {passed}");
        Ok(())
    });
}

fn check(mut probe: Value) {
    let test = Test::start();
    (probe["periodSeconds"], probe["timeoutSeconds"]) = (1.into(), 2.into());
    probe["failureThreshold"] = FAILURE_THRESHOLD.into();
    in_both_modes(|mode| {
        let mut service = Service::deploy(&test, mode, mode.app().container("livenessProbe", probe.clone()));
        service.until_asleep();
        until_probed(&test, &service, "user-container", FAILURE_THRESHOLD + 1);
        service.wake();
        service.assert_no_restart();

        service.set_count(1);
        service.client.get("/ready/hang");
        service.until_restarted();
    });
}

#[e2e(needs = [Kubelet])]
fn http_probe_spares_a_sleeping_app_and_catches_a_hung_one() {
    check(json!({"httpGet": {"path": "/ready"}}));
}

#[e2e(needs = [Kubelet])]
fn exec_probe_spares_a_sleeping_app_and_catches_a_hung_one() {
    check(json!({"exec": {"command": ["/ebb-test-app", "get", "http://127.0.0.1:8080/ready"]}}));
}
