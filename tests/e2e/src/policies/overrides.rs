//! Trying a policy on a live Service: overrides, shadows and recordings.

use std::{fs, thread};

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{TestPlugin, built, faulty, push};
use crate::harness::{App, Test, ebb, environment, eventually, items, text};

fn annotate(test: &Test, words: &str) -> crate::harness::CommandLine {
    let words: Vec<_> = words.split(' ').map(|word| format!("autoscaling.ebb.dev/{word}")).collect();
    test.kubectl(&format!("annotate ksvc app --overwrite {}", words.join(" ")))
}

fn until_event(test: &Test, reason: &str, words: &str) {
    eventually(&format!("an event says {words}"), || {
        let events = test.kubectl("get events --field-selector=involvedObject.name=app-00001").json();
        let says = |event: &Value| event["reason"] == reason && text(&event["message"]).contains(words);
        ensure!(items(&events["items"]).iter().any(says), "{events}");
        Ok(())
    });
}

#[e2e]
fn a_service_overrides_policy_parameters_and_bounds_with_no_new_revision() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("window", "6s"));
    let autoscaler = test.object("podautoscaler", "app-00001");
    annotate(&test, "class=faulty pods=3").run();
    autoscaler.until_status("desiredScale", 3);
    until_event(&test, "Scaled", "to 3 pods: as requested");
    annotate(&test, "max-scale=2").run();
    let status = &autoscaler.until_status("desiredScale", 2)["status"];
    assert_eq!(json!([status["policy"], status["reason"]]), json!(["faulty", "max-scale"]));

    let refusal = annotate(&test, "podz=1 min-scale=x shadow=absent").refusal();
    for fault in
        ["podz]: is not a parameter of this policy", "min-scale]: must be a whole", "shadow]: must be a policy"]
    {
        assert!(refusal.contains(&format!("\nmetadata.annotations[autoscaling.ebb.dev/{fault}")), "{refusal}");
    }
    annotate(&test, "class- pods- max-scale-").run();
    assert_eq!(autoscaler.until_status("desiredScale", 0)["status"]["policy"], "kpa");
    assert_eq!(items(&test.kubectl("get revisions").json()["items"]).len(), 1);
}

#[e2e]
fn a_shadow_is_reported_and_not_obeyed() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("min-scale", "1"));
    let autoscaler = test.object("podautoscaler", "app-00001");
    annotate(&test, "shadow=faulty shadow.pods=3").run();
    let found = autoscaler.until("adds up", |it| it["status"]["shadow"]["morePodSeconds"].as_i64() > Some(0));
    assert_eq!(json!([found["status"]["shadow"]["desiredScale"], found["status"]["desiredScale"]]), json!([3, 1]));
    until_event(&test, "ShadowDiffers", "faulty would run 3 pods in place of 1");
    let status = ebb(&format!("status --namespace {}", test.name)).run();
    assert!(status.contains("The shadow faulty would run 3 (as requested)"), "{status}");

    annotate(&test, "shadow.misbehave=trap").run();
    let found = autoscaler.until("says why", |it| it["status"]["shadow"]["reason"].to_string().contains("by request"));
    assert_eq!(*crate::harness::condition(&found, "PolicyHealthy"), Value::Null);
    annotate(&test, "shadow-").run();
    autoscaler.until_status("shadow", Value::Null);
    test.until_service_pods("app", 1);
}

#[e2e]
fn a_recording_is_replayed_and_simulated() {
    let (test, folder) = (Test::start(), tempfile::tempdir().unwrap());
    let client = test.deploy(&faulty("misbehave", "remember"));
    let [calls, trace] = ["calls.jsonl", "trace.csv"].map(|name| folder.path().join(name).display().to_string());
    let record = format!("plugin record app --namespace {} --duration 10s --calls {calls} --trace {trace}", test.name);
    let mut summary = Value::Null;
    thread::scope(|scope| drop(client.under_load(|| summary = scope.spawn(|| ebb(&record).json()).join().unwrap())));
    assert!(summary["calls"].as_u64() > Some(1) && summary["requests"].as_u64() > Some(0), "{summary}");
    assert!(ebb(&record).refusal().contains("exists"));
    test.object("podautoscaler", "app-00001").until_status("recording", Value::Null);

    let second: Value = serde_json::from_str(fs::read_to_string(&calls).unwrap().lines().nth(1).unwrap()).unwrap();
    assert_eq!(second["printed"], "remembering\n");
    assert_eq!(
        ebb(&format!("plugin run {} {calls} --call 2 --same-policy", built("faulty"))).json(),
        second["decision"]
    );
    let taken_over = ebb(&format!("plugin run {} {calls} --call 2", built("faulty"))).json();
    assert_eq!(taken_over["reason"], "as requested");
    assert_eq!(ebb(&format!("plugin simulate kpa --trace {trace}")).json()["requests"], summary["requests"]);
}

#[e2e]
fn the_python_example_scales_a_service() {
    let test = Test::start();
    let pushed = push(&test, "python", &environment::variable("EBB_TEST_PYTHON_POLICY"));
    // An ebb that is not optimised is slow to start the interpreter, and takes minutes to compile it.
    let plugin = TestPlugin::new(&test, json!({"source": {"image": pushed["image"]}, "limits": {"time": "5s"}}));
    plugin.kubectl("wait --for=condition=Ready --timeout=15m").run();
    let app = App::named("app").scaling("class", &plugin.class()).scaling("initial-scale", "0");
    let refusal = test.kubectl("apply").manifest(app.clone().annotation("autoscaling.ebb.dev/spar", "2")).refusal();
    assert!(refusal.contains("spar]: is not a parameter of this policy, which has per-pod, spare"), "{refusal}");
    test.deploy(&app.annotation("autoscaling.ebb.dev/spare", "2")).get("/?sleep=500");
    let scaled = test.object("podautoscaler", "app-00001").until_status("actualScale", 3);
    assert!(text(&scaled["status"]["reason"]).ends_with("and 2 to spare"), "{scaled:#}");
}
