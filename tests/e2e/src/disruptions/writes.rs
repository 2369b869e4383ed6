//! A write of a child that keeps failing shows in the status of its owner, and heals.

use anyhow::anyhow;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, Object, Test, condition, eventually, kubectl, system::Undo};

/// Makes the API server answer 500 to these writes in the test's namespace, by a webhook that does not exist.
/// `when` is a CEL expression.
fn break_writes(test: &Test, operations: &[&str], resources: &[&str], when: &str) -> Undo {
    let rule = json!({"apiGroups": ["*"], "apiVersions": ["*"], "operations": operations, "resources": resources});
    let webhook = json!({
        "name": "absent.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"service": {"namespace": test.name, "name": "absent"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": test.name}},
        "matchConditions": [{"name": "chosen", "expression": format!("object.kind == 'ConfigMap' || {when}")}],
        "rules": [rule, {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}],
    });
    let manifest = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": test.name}, "webhooks": [webhook],
    });
    kubectl("create").manifest(&manifest).run();
    let undo = Undo::by(move || drop(kubectl("delete").manifest(&manifest).run()));
    eventually("the webhook is in force", || {
        let refusal = test.kubectl("create configmap trial --dry-run=server").try_run().err();
        refusal.map(drop).ok_or_else(|| anyhow!("a ConfigMap is admitted"))
    });
    undo
}

fn until_shown(object: &Object, name: &str, child: &str) {
    object.until(&format!("has {name}=False for its {child}"), |object: &Value| {
        let (found, message) = (condition(object, name), condition(object, name)["message"].to_string());
        found["status"] == "False" && message.contains("absent.example.com") && message.contains(child)
    });
}

#[e2e(needs = [Replicas])]
fn each_child_that_cannot_be_created_shows_on_the_service() {
    let children = [
        ("configurations", "Configuration"),
        ("revisions", "Revision"),
        ("podautoscalers", "PodAutoscaler"),
        ("deployments", "Deployment"),
        ("ingresses", "Ingress"),
    ];
    // Each Service is named for the children that it cannot have.
    let (test, resources) = (Test::start(), children.map(|(resource, _)| resource));
    let undo = break_writes(&test, &["CREATE"], &resources, "request.name.startsWith(request.resource.resource)");
    for name in resources {
        test.apply(App::named(name).scaling("initial-scale", if name == "deployments" { "1" } else { "0" }));
    }
    for (name, kind) in children {
        until_shown(&test.object("ksvc", name), "Ready", &format!("cannot write the {kind}"));
    }
    drop(undo);
    for name in resources {
        test.object("ksvc", name).until_ready();
    }
}

#[e2e(needs = [Replicas])]
fn revision_that_serves_stays_ready_and_says_what_cannot_be_written() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").scaling("min-scale", "1"));
    let undo = break_writes(&test, &["CREATE", "UPDATE"], &["deployments", "images"], "true");
    test.kubectl("annotate --overwrite podautoscaler app-00001 autoscaling.knative.dev/min-scale=2").run();
    test.kubectl("delete images.caching.internal.knative.dev --all").run();

    let revision = test.object("revision", "app-00001");
    until_shown(&revision, "ImagesNamed", "Image");
    until_shown(&revision, "Scaled", "webhook");
    assert_eq!(condition(&revision.get(), "Ready")["status"], "True");
    client.get("/");
    drop(undo);
    revision.until("has both pods and no complaint", |it| {
        it["status"]["actualReplicas"] == 2
            && ["ImagesNamed", "Scaled"].iter().all(|name| condition(it, name).is_null())
    });
}
