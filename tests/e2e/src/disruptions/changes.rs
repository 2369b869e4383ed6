//! Planned changes: rollouts, evictions and upgrades.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::single_slot;
use crate::harness::{App, Test, environment, kubectl, system, text};

#[e2e(needs = [Replicas])]
fn ten_rollouts_and_evictions_fail_no_request() {
    let test = Test::start();
    let app = App::named("app").scaling("min-scale", "1");
    let client = test.deploy(&app);
    let reports = client.under_load(|| {
        for round in 0..10 {
            test.deploy(&app.clone().env("ROUND", &round.to_string()));
        }
        for _ in 0..2 {
            let pod = client.get("/")["pod"].clone();
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
            let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", test.name, text(&pod));
            kubectl(&format!("create --raw {path}")).manifest(eviction).run();
            test.object("pod", text(&pod)).until_gone();
        }
    });
    assert!(reports.iter().any(|report| report["env"]["K_REVISION"] == "app-00011"));
}

/// Each proxy is replaced in turn, so the slot changes hands at least once.
#[e2e(needs = [Exclusive, Replicas])]
fn upgrade_fails_no_request_restarts_no_app_and_keeps_the_limit() {
    let test = Test::start();
    let (free, single) = (test.deploy(&App::named("free").pods(1)), test.deploy(&single_slot()));
    let pods = || {
        let identity = |pod: Value| json!([pod["metadata"]["uid"], pod["status"]["containerStatuses"]]);
        let ready = |pod: Value| test.object("pod", text(&pod["metadata"]["name"])).until_ready();
        Vec::from_iter(test.until_pods("serving.knative.dev/service", 2).into_iter().map(ready).map(identity))
    };
    let (before, mut reports) = (pods(), Vec::new());
    free.under_load(|| {
        reports = single.under_load(|| {
            // Another name for the image is all that a new release changes.
            let image = format!("{}/ebb:latest", environment::variable("CLUSTER_REGISTRY"));
            let manifests = system::manifests().replace(&environment::variable("EBB_IMAGE"), &image);
            kubectl("apply --server-side --force-conflicts").manifest(manifests).run();
            for component in ["controller", "proxy"] {
                system::namespace().kubectl(&format!("rollout status deployment ebb-{component} --timeout=180s")).run();
                system::until_settled(component);
            }
            // The new controller has looked at every Revision by the time that it has served a new one.
            test.deploy(&App::named("new").scaling("initial-scale", "0"));
        });
    });
    assert_eq!(pods(), before);
    assert_eq!(reports.iter().filter_map(|report| report["peak"].as_u64()).max(), Some(1));
    let proxy = |report: &Value| text(&report["connection"]).split(':').next().map(String::from);
    assert!(reports.iter().any(|report| proxy(report) != proxy(&reports[0])), "the slot never changed hands");
}
