//! Losing the controller, or its certificate.

use ebb_e2e_macros::e2e;

use crate::{
    harness::{App, Test, condition, eventually, system, text},
    rollouts::traffic_percent,
    strategies::{ROLLOUT, failures_during},
};

#[e2e(needs = [Exclusive, Install])]
fn controller_restart_disturbs_no_service() {
    let test = Test::start();
    let idle = test.deploy(&App::named("idle").scaling("initial-scale", "0"));
    // With no minimum, only what the new controller learns of the load keeps this pod.
    let busy = test.deploy(&App::named("busy").scaling("window", "6s").scaling("max-scale", "1"));
    let reports = busy.under_load(|| {
        system::restart("controller");
        assert_eq!(idle.revision(), "idle-00001");
        assert_eq!(test.deploy(&App::named("new")).revision(), "new-00001");
    });
    for report in &reports {
        assert_eq!(report["pod"], reports[0]["pod"], "the busy pod was replaced");
    }
    assert_eq!(test.object("ksvc", "busy").get()["status"]["latestCreatedRevisionName"], "busy-00001");
}

#[e2e(needs = [Exclusive, Install])]
fn deleted_webhook_certificate_is_replaced() {
    let test = Test::start();
    let secret = system::namespace().object("secret", "ebb-webhook");
    let old = secret.get();
    let configurations = system::WEBHOOK_CONFIGURATIONS.map(|kind| system::namespace().object(kind, "ebb"));
    let bundle = |configuration: &serde_json::Value| configuration["webhooks"][0]["clientConfig"]["caBundle"].clone();
    let old_bundles = configurations.each_ref().map(|configuration| bundle(&configuration.get()));

    secret.kubectl("delete").run();
    secret.until("holds a new certificate", |new| new["data"].is_object() && new["data"] != old["data"]);
    for (configuration, old) in configurations.iter().zip(old_bundles) {
        configuration.until("trusts the new certificate", |new| bundle(new).is_string() && bundle(new) != old);
    }
    system::until_admitting();
    assert_eq!(test.deploy(&App::named("app")).revision(), "app-00001");
    eventually("the webhook converts", || test.kubectl("get services.v1alpha1.serving.knative.dev app").try_run());
}

#[e2e(needs = [Exclusive, Install])]
fn aging_webhook_certificate_is_renewed_without_a_refusal() {
    let _test = Test::start();
    let secret = system::namespace().object("secret", "ebb-webhook");
    let old = secret.get();
    secret.patch(serde_json::json!({"stringData": {"renew-at": "2020-01-01T00:00:00Z"}})).run();
    secret.until("holds a new certificate", |new| new["data"]["tls.crt"] != old["data"]["tls.crt"]);
    // Each replica changes certificates at a time of its own, so the API server must trust both.
    let admit = || system::namespace().kubectl("create --dry-run=server").manifest(App::named("trial")).run();
    admit();
    system::restart("controller");
    admit();
}

#[e2e(needs = [Exclusive, Install])]
fn policy_goes_on_from_its_state_in_a_new_controller() {
    let test = Test::start();
    // The policy may still be loading after another test's restart, and kpa, which stands in, also asks for one pod.
    test.deploy(&crate::policies::faulty("misbehave", "remember").annotation("autoscaling.ebb.dev/pods", "2"));
    let autoscaler = test.object("podautoscaler", "app-00001");
    let before = autoscaler.until_status("desiredScale", 2);
    system::restart("controller");
    autoscaler.kubectl("annotate --overwrite").argument("autoscaling.ebb.dev/pods=3").run();
    assert_eq!(autoscaler.until_status("desiredScale", 3)["status"]["reason"], before["status"]["reason"]);
}

#[e2e(needs = [Exclusive, Install])]
fn build_runs_once_across_a_restart_of_the_controller() {
    let test = Test::start();
    test.apply(App::named("app").build(crate::builds::script("until [ -e go ]; do sleep 0.1; done")));
    let pod = test.until_pods("ebb.dev/build", 1).remove(0);
    let name = pod["metadata"]["name"].as_str().expect("a name");
    test.object("pod", name).until_ready();

    system::restart("controller");
    test.kubectl(&format!("exec {name} -- busybox touch go")).run();
    test.object("ksvc", "app").until_ready();
    assert_eq!(test.until_pods("ebb.dev/build", 1)[0]["metadata"]["uid"], pod["metadata"]["uid"]);
}

#[e2e(needs = [Exclusive, Install])]
fn rollout_goes_on_in_a_new_controller() {
    let test = Test::start();
    let app = App::named("app").pods(1).service_annotation(ROLLOUT, "canary");
    let app =
        app.service_annotation("rollout.ebb.dev/steps", "20").service_annotation("rollout.ebb.dev/step-time", "1h");
    let (client, service) = (test.deploy(&app), test.object("ksvc", "app"));
    test.apply(app.env("FAIL_EVERY", "2"));
    service.until("has begun", |it| traffic_percent(it, "app-00002") == 20);
    let counted = |route: &serde_json::Value| {
        let state: serde_json::Value = text(&route["status"]["annotations"]["ebb.dev/rollout-state"]).parse().unwrap();
        state["app"]["totals"][0]["requests"].as_u64()
    };
    let route = test.object("rt", "app");
    client.under_load(|| drop(route.until("has counted requests", |it| counted(it) >= Some(100))));

    system::restart("controller");
    let before = route.get();
    assert!(counted(&before) >= Some(100) && traffic_percent(&before, "app-00002") == 20, "{before:#}");
    failures_during(&client, || {
        drop(service.until("is rolled back", |it| condition(it, "Ready")["reason"] == "RolledBack"))
    });
}
