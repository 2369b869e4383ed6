//! The variables, files and pull secrets in a Revision's assignment.

use ebb_link::runner::LoadState;
use k8s_openapi::ByteString;
use serde_json::json;

use super::*;

fn secret(name: &str, key: &str, value: &str) -> Object {
    object("v1", "Secret", name).set("data", json!({key: ByteString(value.into())}))
}

fn config_map(data: &str) -> Object {
    object("v1", "ConfigMap", "settings").with("data", data)
}

fn with_password() -> Object {
    wasm(1).with_container("{env: [{name: PASSWORD, valueFrom: {secretKeyRef: {name: db, key: password}}}]}")
}

fn with_volume(volume: &str) -> Object {
    let mounted = wasm(1).with_container("{volumeMounts: [{name: a, mountPath: /etc/a}]}");
    mounted.with("spec.volumes", &format!("[{{name: a, {volume}}}]"))
}

fn serving(name: &'static str) -> Row {
    row(name).given([secret("db", "password", "one"), with_password()]).then().runner_says(1, LoadState::Ready).then()
}

#[tokio::test(start_paused = true)]
async fn assignment_has_what_a_pod_would_get() {
    let variables =
        "{envFrom: [{prefix: APP_, configMapRef: {name: settings}}], env: [{name: URL, value: 'a://$(APP_HOST)'}]}";
    let account = |secrets| object("v1", "ServiceAccount", "default").with("imagePullSecrets", secrets);
    let projected = "projected: {sources: [{secret: {name: db, items: [{key: password, path: ./db/key}]}}, \
        {downwardAPI: {items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]}}]}";
    let rows = [
        row("variables")
            .given([config_map("{HOST: b}"), wasm(1).label(keys::SERVICE, "app").with_container(variables)])
            .assigned(
                1,
                "{service: app, environment: {APP_HOST: b, URL: 'a://b', PORT: '8080', K_REVISION: app-00001}}",
            )
            .then()
            .given([config_map("{HOST: c}")])
            .assigned(1, "{environment: {URL: 'a://c'}}"),
        row("files")
            .given([secret("db", "password", "one"), with_volume(projected)])
            .assigned(1, "{volumes: {/etc/a: {db/key: one, namespace: team}}}"),
        row("an optional source comes and goes")
            .given([with_volume("configMap: {name: settings, optional: true}")])
            .then()
            .given([config_map("{b: c}")])
            .assigned(1, "{volumes: {/etc/a: {b: c}}}")
            .then()
            .remove("ConfigMap settings")
            .assigned(1, "{volumes: {/etc/a: {b: null}}}"),
        row("pull secrets")
            .given([secret("own", ".dockercfg", "login"), wasm(1).with("spec.imagePullSecrets", "[{name: own}]")])
            .then()
            .given([account("[{name: absent}]")])
            .assigned(1, "{pullSecrets: [[own, {.dockercfg: login}], [absent, null]]}"),
        serving("nothing is read again")
            .change(|fixture| fixture.api.refuse("get Secret", 500, "not now"))
            .given([secret("unrelated", "a", "b")])
            .scale(1, 2, 2, INITIALIZED)
            .status("{desiredReplicas: 2}")
            .condition("SourcesCurrent absent"),
    ];
    check_loop("Revision app-00001", rows).await;
}

#[tokio::test(start_paused = true)]
async fn source_that_cannot_be_used_is_reported() {
    let doubled = Vec::from_iter((0..9).map(|index| json!({"name": format!("V{index}"), "value": "$(BIG)$(BIG)"})));
    let from_map = json!({"envFrom": [{"configMapRef": {"name": "settings"}}], "env": doubled});
    let rows = [
        row("missing")
            .given([with_password()])
            .condition("Ready False CreateContainerConfigError env PASSWORD: the Secret \"db\" is not in the namespace")
            .assigned(1, "null")
            .then()
            .given([secret("db", "other", "one")])
            .condition("Ready False CreateContainerConfigError has no key \"password\"")
            .then()
            .given([secret("db", "password", "one")])
            .assigned(1, "{environment: {PASSWORD: one}}")
            .then()
            .runner_says(1, LoadState::Ready)
            .condition("Ready True"),
        serving("deleted")
            .remove("Secret db")
            .assigned(1, "{environment: {PASSWORD: one}}")
            .condition("Ready True")
            .condition("SourcesCurrent False Outdated \"db\" has been deleted")
            .then()
            .given([secret("db", "password", "two")])
            .assigned(1, "{environment: {PASSWORD: two}}")
            .condition("SourcesCurrent absent"),
        serving("its key is removed")
            .given([secret("db", "other", "two")])
            .assigned(1, "{environment: {PASSWORD: one}}")
            .condition("Ready True")
            .condition("SourcesCurrent False Outdated has no key"),
        row("deleted before a new leader")
            .given([with_password().with("status", "{isolation: shared}").ready()])
            .then()
            .change(|fixture| fixture.context.links.runners.reset())
            .condition("Ready True")
            .then()
            .runner_says(1, LoadState::Ready)
            .condition("Ready True")
            .condition("SourcesCurrent False Outdated"),
        row("the API fails")
            .refuse("get Secret", 500, "not now")
            .given([secret("db", "password", "one"), with_password()])
            .condition("Ready Unknown SourcesUnavailable not now")
            .then()
            .stop_refusing()
            .then()
            .at(11)
            .assigned(1, "{environment: {PASSWORD: one}}"),
        row("a path outside its volume")
            .given([config_map("{b: c}"), with_volume("configMap: {name: settings, items: [{key: b, path: ../b}]}")])
            .condition("Ready False CreateContainerConfigError \"../b\" leaves its volume"),
        row("too large")
            .given([
                config_map("{}").set("data.BIG", "x".repeat(200_000)),
                wasm(1).with_container(&from_map.to_string()),
            ])
            .condition("SharedRunner False TooLarge over 2 MiB")
            .assigned(1, "null"),
        row("more than the runner has room for")
            .config("config-deployment", "{runner-memory-limit: 32Mi}")
            .given([
                config_map("{}").set("data.BIG", "x".repeat(1_100_000)),
                wasm(1).with_container("{envFrom: [{configMapRef: {name: settings}}]}"),
            ])
            .condition("SharedRunner False TooLarge those in the runner would be over 1 MiB")
            .assigned(1, "null"),
        row("a variable for the whole pod appears")
            .given([config_map("{}"), wasm(1).with_container("{envFrom: [{configMapRef: {name: settings}}]}")])
            .then()
            .given([config_map("{SSL_CERT_FILE: /ca}")])
            .condition("SharedRunner False Environment SSL_CERT_FILE")
            .assigned(1, "null"),
    ];
    check_loop("Revision app-00001", rows).await;
}
