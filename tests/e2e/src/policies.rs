//! A policy from outside decides, within bounds, and hurts nothing when it misbehaves.

mod bundled;
mod overrides;
mod plugins;
mod usage;

use std::{ops::Deref, thread};

use anyhow::Context;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Object, Test, condition, ebb, environment, eventually, kubectl, system::Undo, text};

/// The path of one of the workspace's components.
fn built(name: &str) -> String {
    format!("{}/ebb_{name}.wasm", environment::variable("EBB_TEST_COMPONENTS"))
}

/// Returns the `image` and the `digest`.
fn push(test: &Test, tag: &str, file: &str) -> Value {
    ebb(&format!("plugin push {file} {}/{}:{tag}", environment::variable("CLUSTER_REGISTRY"), test.name)).json()
}

/// A Plugin with the test's name, until dropped.
struct TestPlugin {
    name: String,
    object: Object,
    _removal: Undo,
}

impl TestPlugin {
    fn new(test: &Test, spec: Value) -> Self {
        let (name, removal) = (test.name.clone(), format!("delete plugin {}", test.name));
        test.apply(
            json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": name}, "spec": spec}),
        );
        Self { object: test.object("plugin", &name), name, _removal: Undo::by(move || drop(kubectl(&removal).run())) }
    }

    fn class(&self) -> String {
        format!("{}.autoscaling.ebb.dev", self.name)
    }
}

impl Deref for TestPlugin {
    type Target = Object;

    fn deref(&self) -> &Object {
        &self.object
    }
}

pub fn faulty(setting: &str, value: &str) -> App {
    App::named("app")
        .scaling("class", "faulty.autoscaling.ebb.dev")
        .annotation(&format!("autoscaling.ebb.dev/{setting}"), value)
}

#[e2e]
fn trapping_policy_is_reported_and_kpa_takes_over() {
    let test = Test::start();
    let client = test.deploy(&faulty("misbehave", "trap").scaling("initial-scale", "0").scaling("window", "6s"));
    assert_eq!(client.revision(), "app-00001");

    let autoscaler = test.object("podautoscaler", "app-00001").until_condition("PolicyHealthy", "False");
    let revision = test.object("revision", "app-00001").until_condition("PolicyHealthy", "False");
    assert_eq!(condition(&revision, "Ready")["status"], "True", "{revision:#}");
    let expected = "The policy faulty failed, so the default policy decides: the plugin trapped: trap by request";
    for health in [&autoscaler, &revision].map(|object| condition(object, "PolicyHealthy")) {
        assert!(health["reason"] == "PolicyFailed" && text(&health["message"]).starts_with(expected), "{health:#}");
    }
    assert_eq!(client.revision(), "app-00001");

    test.until_service_pods("app", 0);
    assert_eq!(client.revision(), "app-00001");
}

#[e2e]
fn policy_that_recovers_decides_again() {
    let test = Test::start();
    test.deploy(&faulty("pods", "2").scaling("window", "6s"));
    let autoscaler = test.object("podautoscaler", "app-00001");
    autoscaler.kubectl("annotate").argument("autoscaling.ebb.dev/misbehave=trap").run();
    autoscaler.until_condition("PolicyHealthy", "False");
    autoscaler.until_status("desiredScale", 0);

    autoscaler.kubectl("annotate").argument("autoscaling.ebb.dev/misbehave-").run();
    autoscaler.until_status("actualScale", 2);
    for object in [autoscaler, test.object("revision", "app-00001")] {
        object.until("reports no failure", |object| condition(object, "PolicyHealthy")["status"] != "False");
    }
}

#[e2e]
fn slow_configure_keeps_no_other_apply_waiting() {
    let test = Test::start();
    let image = push(&test, "v1", &built("faulty"))["image"].take();
    // The first call must end long before the other applies give up waiting, which they all do after ten seconds.
    let slow = TestPlugin::new(&test, json!({"source": {"image": image}, "limits": {"time": "500ms"}}));
    slow.until_ready();
    let create = |app: App| test.kubectl("create --dry-run=server").manifest(app);
    let spinner = faulty("misbehave", "loop-in-configure").scaling("class", &slow.class());
    thread::scope(|scope| {
        let spinners = Vec::from_iter((0..32).map(|_| create(spinner.clone())).map(|one| scope.spawn(|| one.run())));
        let ended = || spinners.iter().filter(|one| one.is_finished()).count();
        eventually("the policy has been called", || (ended() > 0).then_some(()).context("no apply has ended"));
        create(faulty("pods", "1")).run();
        assert!(ended() < 16, "{} slow applies ended first", ended());
    });
}
