//! Tags become digests in a registry that has a private CA and wants a password.

use ebb_e2e_macros::e2e;
use serde_json::json;

use crate::{
    harness::{App, Test, condition, environment, text},
    wasm,
};

fn repository() -> String {
    format!("{}/ebb-test-app", environment::variable("CLUSTER_PRIVATE_REGISTRY"))
}

fn private_app() -> App {
    App::named("app").container("image", format!("{}:latest", repository()))
}

fn create_pull_secret(test: &Test) {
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

#[e2e(needs = [PrivateRegistry])]
fn secret_that_nothing_names_is_not_used() {
    let test = Test::start();
    create_pull_secret(&test);
    test.apply(private_app());
    let revision = test.object("revision", "app-00001").until_condition("Ready", "False");
    let ready = condition(&revision, "Ready");
    assert_eq!(ready["reason"], "ContainerMissing", "{revision:#}");
    let message = text(&ready["message"]);
    assert!(message.contains(&repository()) && message.contains("with no pull secret"), "{message}");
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
    let client = test.deploy(&app);
    assert_eq!(wasm::ask(&client, "/env/K_SERVICE"), (200, "app".into()));
    assert_eq!(wasm::ask(&client, "/read/.ebb/pull-secrets/0/.dockerconfigjson").0, 409);
}
