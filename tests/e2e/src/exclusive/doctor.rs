//! `ebb doctor`, on a sound install and on a broken one.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Deserializer, Value, json};

use super::migration::start_knative;
use crate::harness::{App, Test, ebb, eventually, items, kubectl, system};

/// Waits until each of these checks has a finding in this state with these words.
#[track_caller]
fn until_findings(expected: &[(&str, &str, &str)]) {
    eventually("`ebb doctor` reports the findings", || {
        // The test cluster has no wildcard record, so there is always a fault.
        let report = Deserializer::from_str(&ebb("doctor --output json").refusal())
            .into_iter::<Value>()
            .next()
            .expect("a report")?;
        for (check, state, words) in expected {
            let mut findings =
                items(&report["findings"]).iter().filter(|one| one["check"] == *check && one["state"] == *state);
            let is_reported =
                findings.any(|one| one.to_string().contains(words) && (*state == "ok" || one["fix"] != ""));
            ensure!(is_reported, "{check}: {words}: {report:#}");
        }
        Ok(())
    });
}

#[e2e(needs = [Exclusive, Install])]
fn each_fault_is_found_with_its_fix() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    until_findings(&[
        ("pods", "ok", "ready"),
        ("webhook", "ok", "defaults"),
        ("plugins", "ok", "loaded"),
        ("config", "ok", "valid"),
        ("rbac", "ok", "rights"),
        ("install", "ok", "no resource"),
        ("domain", "ok", "example.com"),
        ("gateway", "fault", "knative-serving/ebb has no address"),
        ("dns", "fault", "example.com does not resolve"),
    ]);

    let hook = json!({
        "name": "left.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": test.name, "name": "gone"}},
        "rules": [{"apiGroups": ["serving.knative.dev"], "apiVersions": ["v1"], "resources": ["services"], "operations": ["CREATE"]}],
    });
    let metadata = json!({"name": test.name});
    let broken = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": metadata, "webhooks": [hook]},
        {"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": metadata, "spec": {"source": {"configMap": {"name": "absent", "key": "a"}}}},
        {"apiVersion": "operator.knative.dev/v1beta1", "kind": "KnativeServing", "metadata": {"name": "astray", "namespace": test.name}},
    ]});
    let undone = broken.clone();
    let _undo = system::Undo::by(move || {
        kubectl("delete --ignore-not-found").manifest(&undone).run();
        system::reinstall();
        system::until_admitting();
    });
    let _knative = start_knative();
    let _domain = system::configure("config-domain", "example.com", Value::Null);
    kubectl("apply").manifest(broken).run();
    system::namespace().kubectl("delete rolebinding ebb-proxy").run();
    system::namespace().kubectl("delete service ebb-metrics").run();
    system::namespace().kubectl("delete configmap config-tracing").run();
    until_findings(&[
        ("gateway", "fault", "knative-serving/ebb-metrics is missing"),
        ("config", "fault", "config-tracing is missing"),
        ("pods", "fault", "while Knative runs: knative"),
        ("webhook", "fault", "left.example.com"),
        ("plugins", "fault", "absent"),
        ("rbac", "fault", "ebb-proxy may not get secrets"),
        ("install", "fault", "astray is not ready: Ignored"),
        ("domain", "fault", "no domain"),
    ]);
}

#[e2e(needs = [Exclusive, Install])]
fn invalid_config_map_is_found() {
    let _test = Test::start();
    let _unchecked = system::suspend_admission("knative-serving");
    let (map, key) = (system::namespace().object("configmap", "config-gc"), "min-non-active-revisions");
    let _undo = system::configure("config-gc", key, "1");
    eventually("it is stored", || map.patch(json!({"data": {key: "many"}})).try_run());
    until_findings(&[("config", "fault", key)]);
}
