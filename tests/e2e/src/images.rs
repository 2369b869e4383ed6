//! Tags become digests.

use ebb_e2e_macros::e2e;

use crate::harness::{App, Test, environment, items};

#[e2e]
fn pod_runs_the_digest_that_the_tag_named() {
    let test = Test::start();
    test.deploy(&App::named("app"));
    let revision = test.object("revision", "app-00001").get();
    assert_eq!(revision["spec"]["containers"][0]["image"], environment::app_image());
    assert_eq!(revision["status"]["containerStatuses"][0]["imageDigest"], environment::pinned_app_image());

    let pod = &test.until_service_pods("app", 1)[0];
    let container = items(&pod["spec"]["containers"]).iter().find(|container| container["name"] == "user-container");
    assert_eq!(container.expect("user-container")["image"], environment::pinned_app_image());
}

#[e2e]
fn skipped_registry_is_not_asked() {
    let test = Test::start();
    // No such registry exists, so the Service is Ready only if nothing looks the tag up.
    test.deploy(&App::named("app").container("image", "dev.local/app:v1").scaling("initial-scale", "0"));
    let revision = test.object("revision", "app-00001").get();
    let digest = revision["status"]["containerStatuses"][0]["imageDigest"].as_str().unwrap_or_default();
    assert!(!digest.contains('@'), "{revision:#}");
}
