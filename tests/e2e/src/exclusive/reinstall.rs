//! Applying the install again.

use ebb_e2e_macros::e2e;
use serde_json::Value;

use crate::harness::{App, Test, environment, eventually, items, kubectl, system};

fn apply_again() {
    kubectl("apply --server-side").manifest(system::manifests()).run();
}

/// The install's objects, without what a write of their status changes: Kubernetes may still be catching up with an
/// earlier test. Any other write shows in the content, or in the fields and times of its managers.
fn installed() -> Vec<Value> {
    let list = kubectl("get --show-managed-fields").manifest(system::manifests()).json();
    let mut objects = items(&list["items"]).to_vec();
    for object in &mut objects {
        object["status"].take();
        object["metadata"]["resourceVersion"].take();
        if let Some(managers) = object["metadata"]["managedFields"].as_array_mut() {
            managers.retain(|manager| manager["subresource"] != "status");
        }
    }
    objects
}

#[e2e(needs = [Exclusive, Install])]
fn applying_again_changes_nothing() {
    let _test = Test::start();
    system::until_settled("controller");
    system::until_settled("proxy");
    let before = installed();
    assert!(before.iter().any(|object| object["metadata"]["name"] == "ebb-controller"), "{before:#?}");
    // A status may change under a diff, which then shows it.
    let diff = || kubectl("diff --server-side").manifest(system::manifests()).try_run();
    assert_eq!(eventually("kubectl diff finds nothing", diff), "");
    apply_again();
    let after = installed();
    assert_eq!(after.len(), before.len());
    after.iter().zip(&before).for_each(|(after, before)| assert_eq!(after, before));
}

#[e2e(needs = [Exclusive, Install])]
fn applying_again_keeps_the_operators_settings() {
    let _test = Test::start();
    let _window = system::configure("config-autoscaler", "stable-window", "45s");
    let _replicas = system::scale("proxy", 2);
    apply_again();
    assert_eq!(system::namespace().object("configmap", "config-autoscaler").get()["data"]["stable-window"], "45s");
    assert_eq!(system::namespace().object("configmap", "config-domain").get()["data"]["example.com"], "");
    assert_eq!(system::replicas_of("proxy"), 2);
}

#[e2e(needs = [Exclusive, Install])]
fn revision_that_cannot_pull_its_helper_takes_the_corrected_one() {
    let test = Test::start();
    let undo = system::Undo::by(|| {
        system::reinstall();
        system::until_settled("controller");
    });
    let absent = format!("EBB_HELPER_IMAGE={}/absent", environment::variable("CLUSTER_REGISTRY"));
    system::namespace().kubectl(&format!("set env deployment ebb-controller {absent}")).run();
    system::namespace().kubectl("rollout status deployment ebb-controller --timeout=180s").run();
    system::until_settled("controller");
    system::until_admitting();
    test.kubectl("apply").manifest(App::named("app")).run();
    let revision = test.object("revision", "app-00001");
    revision.until("names the cause", |it| it["status"].to_string().contains("cannot pull ebb's own image"));
    drop(undo);
    revision.until_ready();
    system::until_admitting();
}
