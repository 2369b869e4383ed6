//! Tags become digests in a registry that has a private CA and wants a password.

use std::path::Path;

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::{
    harness::{App, Test, condition, environment, eventually, program, text},
    needs::Need,
    wasm,
};

fn repository() -> String {
    format!("{}/ebb-test-app", environment::variable("CLUSTER_PRIVATE_REGISTRY"))
}

fn private_app() -> App {
    App::named("app").container("image", format!("{}:latest", repository()))
}

pub fn create_pull_secret(test: &crate::harness::Namespace) {
    let server = environment::variable("CLUSTER_PRIVATE_REGISTRY");
    let login = environment::variable("CLUSTER_PRIVATE_REGISTRY_LOGIN");
    let (user, password) = login.split_once(':').expect("user:password");
    test.kubectl(&format!("create secret docker-registry login --docker-server={server} --docker-username={user}"))
        .argument(format!("--docker-password={password}"))
        .run();
}

fn check_runs_by_digest(test: &Test, app: &App) {
    assert_eq!(test.deploy(app).revision(), "app-00001");
    let pinned = environment::pinned_app_image();
    let (_, digest) = pinned.split_once('@').expect("a digest");
    let revision = test.object("revision", "app-00001").get();
    assert_eq!(revision["status"]["containerStatuses"][0]["imageDigest"], format!("{}@{digest}", repository()));
}

#[e2e(needs = [PrivateRegistry])]
fn pull_secret_of_the_pod_is_used() {
    let test = Test::start();
    create_pull_secret(&test);
    check_runs_by_digest(&test, &private_app().spec("imagePullSecrets", json!([{"name": "login"}])));
}

#[e2e(needs = [PrivateRegistry])]
fn pull_secret_of_the_service_account_is_used() {
    let test = Test::start();
    create_pull_secret(&test);
    test.apply(json!({
        "apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "puller"},
        "imagePullSecrets": [{"name": "login"}],
    }));
    check_runs_by_digest(&test, &private_app().spec("serviceAccountName", "puller"));
}

#[e2e(needs = [PrivateRegistry, Kubelet])]
fn image_on_the_node_is_not_run_without_a_login() {
    let test = Test::start();
    create_pull_secret(&test);
    let container = json!({"name": "app", "image": format!("{}:latest", repository())});
    test.apply(json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "puller"},
        "spec": {"imagePullSecrets": [{"name": "login"}], "containers": [container]},
    }));
    test.object("pod", "puller").until_status("phase", "Running");
    test.apply(private_app().container("imagePullPolicy", "IfNotPresent").scaling("initial-scale", "0"));
    let revision = test.object("revision", "app-00001").until_condition("Ready", "False");
    let message = text(&condition(&revision, "Ready")["message"]);
    for part in [&repository(), "with no pull secret: access is denied", "The node says: "] {
        assert!(message.contains(part), "{message}");
    }
}

/// Copies an image from the open registry to the private one.
fn copy(from: &str, to: &str) {
    let login = environment::variable("CLUSTER_PRIVATE_REGISTRY_LOGIN");
    let flags =
        format!("--quiet --preserve-digests --src-tls-verify=false --dest-tls-verify=false --dest-creds {login}");
    program("skopeo", &format!("copy {flags} docker://{from} docker://{to}")).run();
}

#[e2e(needs = [PrivateRegistry, Node])]
fn image_that_only_the_nodes_can_pull_is_pinned_by_its_first_pod() {
    let test = Test::start();
    let (open, script) =
        (environment::variable("CLUSTER_REGISTRY"), concat!(env!("CARGO_MANIFEST_DIR"), "/../push-image"));
    let binary = Path::new(&environment::variable("EBB_BINARY")).with_file_name("ebb-test-app");
    // With a second file, it is an image that no node has from another repository.
    let pushed = program(script, &format!("{open}/for-nodes")).argument(binary.display()).argument(script).run();
    let repository = format!("{}/nodes-only/app", environment::variable("CLUSTER_PRIVATE_REGISTRY"));
    let (tag, pinned) =
        (format!("{repository}:v1"), format!("{repository}@{}", pushed.trim().split_once('@').expect("a digest").1));
    copy(pushed.trim(), &tag);

    let client = test.deploy(&App::named("app").container("image", &*tag).pods(1));
    client.under_load(|| {
        test.object("revision", "app-00001").until_condition("ImagesPinned", "True");
        eventually("only a pod that runs the digest is left", || {
            let images = test.kubectl("get pods -o jsonpath={.items[*].spec.containers[0].image}").run();
            ensure!(images.trim() == pinned, "the pods run {images}");
            Ok(())
        });
    });
    assert_eq!(test.object("revision", "app-00001").get()["status"]["containerStatuses"][0]["imageDigest"], pinned);

    // The tag now names something that cannot run.
    copy(&format!("{open}/ebb-test-guest:latest"), &tag);
    test.kubectl("delete pods --all").run();
    assert_eq!(client.revision(), "app-00001");
}

#[e2e(needs = [PrivateRegistry])]
fn refused_login_says_who_asked_whom_with_what() {
    let test = Test::start();
    let server = environment::variable("CLUSTER_PRIVATE_REGISTRY");
    let login = format!("--docker-server={server} --docker-username=tester --docker-password=hunter2");
    test.kubectl(&format!("create secret docker-registry stale {login}")).run();
    test.apply(private_app().spec("imagePullSecrets", json!([{"name": "stale"}])));
    let service = test.object("ksvc", "app").until_condition("Ready", "False");
    let message = text(&condition(&service, "Ready")["message"]);
    let expected =
        format!(r#"controller asked {server} for the service account "default", with the pull secret "stale""#);
    assert!(message.contains(&expected) && !message.contains("hunter2"), "{message}");
}

#[e2e(needs = [PrivateRegistry])]
fn component_is_pulled_with_the_secret_of_the_service_account() {
    let test = Test::start();
    create_pull_secret(&test);
    test.object("serviceaccount", "default").patch(json!({"imagePullSecrets": [{"name": "login"}]})).run();
    let authority = environment::variable("CLUSTER_PRIVATE_REGISTRY_CA");
    test.kubectl(&format!("create configmap authority --from-file=ca.crt={authority}")).run();
    let app = wasm::guest("CLUSTER_PRIVATE_REGISTRY")
        .env("SSL_CERT_FILE", "/authority/ca.crt")
        .spec("volumes", json!([{"name": "authority", "configMap": {"name": "authority"}}]))
        .container("volumeMounts", json!([{"name": "authority", "mountPath": "/authority"}]));
    let shared = test.deploy(&wasm::guest_named("shared", "CLUSTER_PRIVATE_REGISTRY"));
    assert_eq!(wasm::ask(&shared, "/env/K_SERVICE"), (200, "shared".into()));
    assert_eq!(test.object("revision", "shared-00001").get()["status"]["isolation"], "shared");

    let client = test.deploy(&app);
    assert_eq!(wasm::ask(&client, "/env/K_SERVICE"), (200, "app".into()));
    // Only a pod that pulls for itself needs the variable.
    let isolation = if Need::Kubelet.is_met() { "pod" } else { "shared" };
    assert_eq!(test.object("revision", "app-00001").get()["status"]["isolation"], isolation);
    assert_eq!(wasm::ask(&client, "/read/.ebb/pull-secrets/0/.dockerconfigjson").0, 409);
}
