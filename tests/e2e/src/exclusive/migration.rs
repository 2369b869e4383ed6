//! Moving from Knative. A pod with its label stands in for its controller.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Object, Test, ebb, environment, eventually, items, system};

/// A pod with the label of Knative's controller.
pub fn start_knative() -> system::Undo {
    let container = json!({"name": "controller", "image": environment::pinned_app_image()});
    let metadata = json!({"name": "knative", "labels": {"app": "controller"}});
    system::namespace()
        .apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}));
    system::Undo::by(|| drop(system::namespace().kubectl("delete pod knative --now").run()))
}

/// Makes an object look as if Knative's controller had written it.
fn mark_as_written_by_knative(object: &Object) {
    let mut entries = object.kubectl("get --show-managed-fields").json()["metadata"]["managedFields"].take();
    for entry in entries.as_array_mut().into_iter().flatten().filter(|entry| entry["operation"] == "Apply") {
        (entry["manager"], entry["operation"]) = ("controller".into(), "Update".into());
    }
    object.patch(json!({"metadata": {"managedFields": entries, "annotations": {"ebb.dev/applied": null}}})).run();
}

#[e2e(needs = [Exclusive, Install])]
fn ebb_waits_for_knative_to_stop_and_then_takes_over() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1).annotation("note", "old"));
    let refusals = || {
        let log = system::namespace().kubectl("logs deployment/ebb-controller").run();
        log.matches("not reconciling while Knative runs").count()
    };
    let (before, knative) = (refusals(), start_knative());
    eventually("the controller stops reconciling", || {
        ensure!(refusals() > before);
        Ok(())
    });
    let [deployment, configuration, kingress] =
        [("deployment", "app-00001-deployment"), ("configuration", "app"), ("kingress", "app")]
            .map(|(kind, name)| test.object(kind, name));
    [&deployment, &configuration, &kingress].into_iter().for_each(mark_as_written_by_knative);
    let sidecar = json!({"name": "queue-proxy", "image": environment::pinned_app_image(), "env": [{"name": "PORT", "value": "8012"}]});
    let patch = json!({"spec": {"template": {"spec": {"containers": [sidecar]}}}});
    deployment.kubectl("patch --field-manager=controller").argument(format!("--patch={patch}")).run();
    kingress.patch(json!({"metadata": {"finalizers": ["ingresses.networking.internal.knative.dev"]}})).run();
    test.apply(App::named("later").scaling("initial-scale", "0"));

    let has_sidecar = |pod: &Value| items(&pod["spec"]["containers"]).iter().any(|one| one["name"] == "queue-proxy");
    test.kubectl("rollout status deployment/app-00001-deployment --timeout=90s").run();
    assert!(has_sidecar(&deployment.get()["spec"]["template"]));
    assert_eq!(test.object("ksvc", "later").get()["status"], Value::Null);

    drop(knative);
    deployment.until("loses the sidecar", |it| !has_sidecar(&it["spec"]["template"]) && it["spec"]["replicas"] == 1);
    kingress.until("loses the finalizer", |it| it["metadata"]["finalizers"].is_null());
    test.object("ksvc", "later").until_ready();
    assert_eq!(client.revision(), "app-00001");
    test.apply(App::named("app").pods(1));
    configuration.until("loses what the Service has lost", |it| {
        it["spec"]["template"]["metadata"]["annotations"]["note"].is_null()
    });
}

#[e2e(needs = [Install])]
fn report_names_what_differs_in_a_cluster_and_in_files() {
    let test = Test::start();
    let app = App::named("app").scaling("initial-scale", "0").scaling("target-burst-capacity", "0");
    test.apply(&app);
    let report = ebb(&format!("migrate --namespace {}", test.name)).run();
    assert!(report.contains(&format!("differs: Service {}/app: ", test.name)) && report.contains("burst"), "{report}");

    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("team")).unwrap();
    std::fs::write(
        folder.path().join("team/app.yaml"),
        App::named("app").scaling("class", "keda.example.com").to_string(),
    )
    .unwrap();
    std::fs::write(folder.path().join("chart.yaml"), "a: {{ .Values.a }").unwrap();
    let report = ebb("migrate -f").argument(folder.path().display()).refusal();
    assert!(report.contains("team/app.yaml:1: Service \"app\": ") && report.contains("unread: "), "{report}");
}
