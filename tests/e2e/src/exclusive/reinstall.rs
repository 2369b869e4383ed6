//! Applying the install again.

use crate::harness::{App, Test, environment, kubectl, system};

fn apply_again() {
    kubectl("apply --server-side").manifest(system::manifests()).run();
}

#[test]
fn applying_again_changes_nothing() {
    let _test = Test::exclusive();
    system::until_settled("controller");
    system::until_settled("proxy");
    let versions = || {
        let columns = "KIND:.kind,NAME:.metadata.name,VERSION:.metadata.resourceVersion";
        kubectl(&format!("get --output=custom-columns={columns}")).manifest(system::manifests()).run()
    };
    let before = versions();
    assert!(before.contains("ebb-controller"), "{before}");
    assert_eq!(kubectl("diff --server-side").manifest(system::manifests()).run(), "");
    apply_again();
    let after = versions();
    let changed: Vec<_> = after.lines().filter(|line| !before.contains(line)).collect();
    assert!(changed.is_empty(), "changed: {changed:#?}\nbefore:\n{before}");
}

#[test]
fn applying_again_keeps_the_operators_settings() {
    let _test = Test::exclusive();
    let _window = system::configure("config-autoscaler", "stable-window", "45s");
    let _replicas = system::scale_proxy(2);
    apply_again();
    assert_eq!(system::namespace().object("configmap", "config-autoscaler").get()["data"]["stable-window"], "45s");
    assert_eq!(system::namespace().object("configmap", "config-domain").get()["data"]["example.com"], "");
    assert_eq!(system::replicas_of("proxy"), 2);
}

#[test]
fn revision_that_cannot_pull_its_helper_takes_the_corrected_one() {
    let test = Test::exclusive();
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
