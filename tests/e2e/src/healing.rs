//! A failure that passes heals with no request and no new revision, also after the progress deadline.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::harness::{App, Test, condition, ebb, environment, kubectl, program, system::Undo, text};

fn hasty_app() -> App {
    App::named("app").annotation("serving.knative.dev/progress-deadline", "4s")
}

fn until_overdue(test: &Test, reason: &str) {
    test.object("revision", "app-00001").until(&format!("is overdue, and fails with {reason}"), |revision| {
        condition(revision, "Active")["reason"] == "TimedOut" && condition(revision, "Ready")["reason"] == reason
    });
}

fn check_healed(test: &Test) {
    assert_eq!(test.object("ksvc", "app").until_ready()["status"]["latestReadyRevisionName"], "app-00001");
}

/// Crashes for as long as the ConfigMap `outage` exists.
fn fragile(app: App) -> App {
    app.container("envFrom", json!([{"configMapRef": {"name": "outage", "optional": true}}]))
}

#[e2e]
fn image_that_comes_later() {
    let test = Test::start();
    let image = format!("{}/ebb-test-app:{}", environment::variable("CLUSTER_REGISTRY"), test.name);
    test.apply(App::named("app").container("image", image.as_str()));
    test.object("ksvc", "app").until_condition("Ready", "False");
    let copy = "copy --quiet --preserve-digests --src-tls-verify=false --dest-tls-verify=false";
    program("skopeo", &format!("{copy} docker://{} docker://{image}", environment::pinned_app_image())).run();
    check_healed(&test);
}

#[e2e(needs = [Scheduler])]
fn node_that_gains_a_gpu() {
    let test = Test::start();
    let gpu = format!("{}.example.com/gpu", test.name);
    test.apply(hasty_app().container("resources", json!({"limits": {&gpu: 1}})));
    until_overdue(&test, "Unschedulable");

    let node = kubectl("get nodes --output=jsonpath={.items[0].metadata.name}").run();
    let offer = move |count: Option<&str>| {
        let patch = json!({"status": {"capacity": {&gpu: count}, "allocatable": {&gpu: count}}});
        kubectl(&format!("patch node {node} --subresource=status --type=merge --patch")).argument(patch).run();
    };
    offer(Some("1"));
    let _undo = Undo::by(move || offer(None));
    check_healed(&test);
}

#[e2e(needs = [Quotas])]
fn quota_that_is_lifted() {
    let test = Test::start();
    test.kubectl("create quota pods --hard=pods=0").run();
    test.apply(hasty_app());
    until_overdue(&test, "FailedCreate");
    test.kubectl("delete quota pods").run();
    check_healed(&test);
}

#[e2e(needs = [Quotas])]
fn quota_goes_to_the_revision_that_corrects_min_scale() {
    let test = Test::start();
    test.kubectl("create quota pods --hard=pods=2").run();
    test.object("quota", "pods").until("is enforced", |quota| quota["status"]["hard"].is_object());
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
    test.kubectl("create quota one --hard=count/deployments.apps=1").run();
    test.object("quota", "one").until("is enforced", |quota| quota["status"]["hard"].is_object());
    test.apply(App::named("app").env("CRASH", "typo"));
    test.object("ksvc", "app").until_condition("Ready", "False");
    assert_eq!(test.deploy(&App::named("app")).revision(), "app-00002");
}

#[e2e(needs = [Quotas])]
fn quota_is_not_kept_by_a_newest_revision_with_no_route() {
    let test = Test::start();
    test.kubectl("create quota pods --hard=pods=1").run();
    test.object("quota", "pods").until("is enforced", |quota| quota["status"]["hard"].is_object());
    let site = test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let pinned = json!([{"revisionName": "app-00001", "percent": 100}]);
    test.apply(App::named("app").scaling("initial-scale", "20").traffic(pinned));
    test.object("revision", "app-00002").until_condition("Ready", "False");
    assert_eq!(site.revision(), "app-00001");
}

#[e2e]
fn app_that_stops_crashing() {
    let test = Test::start();
    test.kubectl("create configmap outage --from-literal=CRASH=no-database").run();
    test.apply(fragile(hasty_app()));
    test.object("revision", "app-00001").until("has failed, and rests", |revision| {
        condition(revision, "Ready")["status"] == "False" && revision["status"]["desiredReplicas"] == 0
    });
    test.kubectl("delete configmap outage").run();
    check_healed(&test);
}

#[e2e]
fn latest_ready_revision_keeps_its_place_while_it_fails() {
    let test = Test::start();
    test.deploy(&App::named("app").scaling("initial-scale", "0"));
    let site = test.deploy(&fragile(App::named("app").scaling("initial-scale", "0").env("GENERATION", "2")));
    test.kubectl("annotate podautoscaler app-00002 autoscaling.knative.dev/min-scale=1").run();
    assert_eq!(site.revision(), "app-00002");
    test.kubectl("create configmap outage --from-literal=CRASH=no-database").run();
    site.fetch(site.request("/die")).expect_err("a response that is cut short");
    // A new revision that had never answered would lose its place now.
    test.until_service_pods("app", 1).iter().for_each(|pod| {
        test.object("pod", text(&pod["metadata"]["name"])).until("has crashed three times", |pod| {
            let containers = pod["status"]["containerStatuses"].as_array();
            containers.into_iter().flatten().any(|container| container["restartCount"].as_u64() >= Some(2))
        });
    });

    let failed = test.object("ksvc", "app").until_condition("Ready", "False");
    assert_eq!(text(&failed["status"]["latestReadyRevisionName"]), "app-00002");
    assert_eq!(text(&failed["status"]["traffic"][0]["revisionName"]), "app-00002");
    test.kubectl("delete configmap outage").run();
    test.object("ksvc", "app").until_ready();
    assert_eq!(site.revision(), "app-00002");
}
