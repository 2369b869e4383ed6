//! Other build systems, with the tests acting as their controllers, and who may use which kinds.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::script;
use crate::harness::{App, Object, Test, condition, ebb, environment, eventually, kubectl, system::Undo, text};

/// Of cluster scope, and so removed by hand.
fn create(manifest: Value) -> Undo {
    kubectl("apply").manifest(&manifest).run();
    Undo::by(move || drop(kubectl("delete --wait=false").manifest(&manifest).run()))
}

/// Defines the kind ImageBuild.
fn install(group: &str) -> Undo {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let name = format!("imagebuilds.{group}");
    let undo = create(json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "ImageBuild", "plural": "imagebuilds"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    }));
    eventually("the kind is served", || kubectl(&format!("get {name}")).try_run());
    undo
}

fn allow(group: &str) -> Undo {
    create(json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
        "metadata": {"name": group, "labels": {"serving.knative.dev/controller": "true"}},
        "rules": [{"apiGroups": [group], "resources": ["imagebuilds"], "verbs": ["get", "list", "watch", "create", "patch"]}],
    }))
}

fn until_message(test: &Test, service: &str, words: &str) -> Value {
    let has_words =
        |it: &Value| condition(it, "Ready")["message"].as_str().is_some_and(|message| message.contains(words));
    test.object("ksvc", service).until(&format!("says {words:?}"), has_words)
}

fn until_build(test: &Test, group: &str) -> Object {
    let kind = format!("imagebuilds.{group}");
    let name = eventually("the build exists", || {
        test.kubectl(&format!("get {kind} --output=jsonpath={{.items[0].metadata.name}}")).try_run()
    });
    test.object(&kind, &name)
}

fn report(build: &Object, status: &str, message: &str) {
    build.patch(json!({"status": {"conditions": [{"type": "Succeeded", "status": status, "message": message}]}})).run();
}

#[e2e(needs = [Rbac])]
fn any_kind_builds_once_it_is_installed_and_allowed() {
    let test = Test::start();
    let group = format!("{}.example.com", test.name);
    let kind = json!({"apiVersion": format!("{group}/v1"), "kind": "ImageBuild"});
    let with = |field: &str, value: Value| {
        let mut object = kind.clone();
        object[field] = value;
        object
    };
    test.apply(App::named("app").build(with("spec", json!({"colour": "green"}))));
    until_message(&test, "app", &format!("ImageBuild ({group}/v1) is not installed"));
    let _kind = install(&group);
    until_message(&test, "app", "may not use the kind ImageBuild");
    let _role = allow(&group);

    let build = until_build(&test, &group);
    assert_eq!(build.get()["spec"]["colour"], "green");
    test.apply(App::named("other").spec("buildRef", with("name", build.get()["metadata"]["name"].take())));
    report(&build, "Unknown", "half-way");
    for service in ["app", "other"] {
        assert_eq!(condition(&until_message(&test, service, "half-way"), "Ready")["reason"], "Building");
        test.until_service_pods(service, 0);
    }
    report(&build, "True", "");
    for service in ["app", "other"] {
        test.object("ksvc", service).until_ready();
    }
}

#[e2e(needs = [Rbac])]
fn controllers_own_rights_allow_no_kind() {
    let test = Test::start();
    test.apply(App::named("app").build(json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": {}})));
    until_message(&test, "app", "may not use the kind Deployment");
}

#[e2e(needs = [Rbac])]
fn user_cannot_have_created_what_they_may_not_create() {
    let test = Test::start();
    test.kubectl("create rolebinding apps --clusterrole=knative-serving-namespaced-edit --user=developer").run();
    let apply = |app: &App| test.kubectl("apply --as=developer").manifest(app);
    let app = App::named("app").scaling("initial-scale", "0");
    eventually("the developer may apply", || apply(&app).try_run());

    let built = app.build(script("true")).service_annotation("ebb.dev/build-kinds", "[]");
    let expected = "Job (batch/v1), which developer may not create";
    assert!(apply(&built).refusal().contains(expected));
    test.deploy(&built);
    apply(&built.clone().env("COLOUR", "green")).run();
    assert!(apply(&built.service_annotation("ebb.dev/rebuild", "now")).refusal().contains(expected));
    test.object("revision", "app-00002").until("exists", |_| true);
    let forged = test.kubectl("annotate --as=developer --overwrite revision app-00002 ebb.dev/build={}").refusal();
    assert!(forged.contains("is ebb's to write"), "{forged}");
}

#[e2e(needs = [Rbac])]
fn adapter_of_a_third_party_takes_its_kind_and_reports_the_digest() {
    let test = Test::start();
    let registry = environment::variable("CLUSTER_REGISTRY");
    let (component, image) = (environment::variable("EBB_TEST_COMPONENTS"), format!("{registry}/{}", test.name));
    ebb(&format!("plugin push {component}/ebb_example_build.wasm {image}")).run();
    let plugin = json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": test.name}, "spec": {"source": {"image": image}}});
    let _installed = (create(plugin), install("example.com"), allow("example.com"));
    test.object("plugin", &test.name).until_ready();

    let app = |spec| {
        let build = json!({"apiVersion": "example.com/v1", "kind": "ImageBuild", "spec": spec});
        App::named("app").container("image", format!("{registry}/ebb-test-app:absent")).build(build)
    };
    assert!(test.kubectl("apply").manifest(app(json!({}))).refusal().contains("spec.build.spec.repository: "));
    test.apply(app(json!({"repository": "https://git.example.com/app"})));
    let pinned = environment::pinned_app_image();
    let digest = pinned.split_once('@').expect("a digest").1;
    until_build(&test, "example.com").patch(json!({"status": {"phase": "Done", "digest": digest}})).run();
    let revision = test.object("revision", "app-00001").until_ready();
    assert_eq!(text(&revision["status"]["containerStatuses"][0]["imageDigest"]), pinned);
}

#[e2e(needs = [Kubelet])]
fn what_keeps_a_pod_from_starting_is_named() {
    let test = Test::start();
    let (mut mounting, mut unknown) = (script("true"), script("true"));
    mounting["volumes"] = json!([{"name": "login", "secret": {"secretName": "absent"}}]);
    mounting["steps"][0]["volumeMounts"] = json!([{"name": "login", "mountPath": "/login"}]);
    unknown["serviceAccountName"] = "nobody".into();
    test.apply(App::named("mounting").build(mounting));
    test.apply(App::named("unknown").build(unknown));
    until_message(&test, "mounting", r#"secret "absent" not found"#);
    until_message(&test, "unknown", r#"serviceaccount "nobody" not found"#);
}
