//! A failure that passes heals with no request and no new revision, also after the progress deadline.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test, condition, ebb, kubectl, system::Undo};

fn app_with_short_deadline() -> App {
    App::named("app").annotation("serving.knative.dev/progress-deadline", "4s")
}

/// Kubernetes enforces a quota only once the quota has a status.
pub fn create_quota(test: &Test, hard: &str) {
    test.kubectl(&format!("create quota limit --hard={hard}")).run();
    test.object("quota", "limit").until("is enforced", |quota| quota["status"]["hard"].is_object());
}

fn until_past_deadline(test: &Test, reason: &str) {
    test.object("revision", "app-00001").until(&format!("is past its deadline, and fails with {reason}"), |revision| {
        condition(revision, "Active")["reason"] == "TimedOut" && condition(revision, "Ready")["reason"] == reason
    });
}

fn until_recovered(test: &Test) {
    assert_eq!(test.object("ksvc", "app").until_ready()["status"]["latestReadyRevisionName"], "app-00001");
}

#[e2e(needs = [Scheduler])]
fn node_that_gains_a_gpu() {
    let test = Test::start();
    let gpu = format!("{}.example.com/gpu", test.name);
    test.apply(app_with_short_deadline().container("resources", json!({"limits": {&gpu: 1}})));
    until_past_deadline(&test, "Unschedulable");

    let node = kubectl("get nodes --output=jsonpath={.items[0].metadata.name}").run();
    let set_capacity = move |count: Option<&str>| {
        let patch = json!({"status": {"capacity": {&gpu: count}, "allocatable": {&gpu: count}}});
        kubectl(&format!("patch node {node} --subresource=status --type=merge --patch")).argument(patch).run();
    };
    set_capacity(Some("1"));
    let _undo = Undo::by(move || set_capacity(None));
    until_recovered(&test);
}

#[e2e(needs = [Quotas])]
fn quota_that_is_lifted() {
    let test = Test::start();
    create_quota(&test, "pods=0");
    test.apply(app_with_short_deadline());
    until_past_deadline(&test, "FailedCreate");
    test.kubectl("delete quota limit").run();
    until_recovered(&test);
}

#[e2e(needs = [Quotas])]
fn quota_goes_to_the_revision_that_corrects_min_scale() {
    let test = Test::start();
    create_quota(&test, "pods=2");
    test.apply(App::named("app").scaling("min-scale", "20"));
    let first = test.object("revision", "app-00001");
    first.until_status("actualReplicas", 2);

    ebb("apply --timeout 150s -n").argument(&test.name).manifest(App::named("app").scaling("min-scale", "2")).run();
    let first = first.until_status("desiredReplicas", 0);
    assert_ne!(condition(&first, "Ready")["status"], "True", "{first:#}");
}

#[e2e(needs = [Quotas])]
fn quota_of_deployments_goes_to_the_revision_that_stops_crashing() {
    let test = Test::start();
    create_quota(&test, "count/deployments.apps=1");
    test.apply(App::named("app").env("CRASH", "typo"));
    test.object("ksvc", "app").until_condition("Ready", "False");
    assert_eq!(test.deploy(&App::named("app")).revision(), "app-00002");
}

#[e2e(needs = [Quotas])]
fn quota_is_not_kept_by_a_newest_revision_with_no_route() {
    let test = Test::start();
    create_quota(&test, "pods=1");
    let client = test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let pinned = json!([{"revisionName": "app-00001", "percent": 100}]);
    test.apply(App::named("app").scaling("initial-scale", "20").traffic(pinned));
    test.object("revision", "app-00002").until_condition("Ready", "False");
    assert_eq!(client.revision(), "app-00001");
}

#[e2e]
fn app_that_stops_crashing() {
    let test = Test::start();
    test.kubectl("create configmap outage --from-literal=CRASH=no-database").run();
    // The app crashes for as long as the ConfigMap exists.
    test.apply(
        app_with_short_deadline().container("envFrom", json!([{"configMapRef": {"name": "outage", "optional": true}}])),
    );
    test.object("revision", "app-00001").until("has failed, and wants no pod", |revision| {
        condition(revision, "Ready")["status"] == "False" && revision["status"]["desiredReplicas"] == 0
    });
    test.kubectl("delete configmap outage").run();
    until_recovered(&test);
}
