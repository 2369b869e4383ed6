//! What a newcomer does.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::harness::{HELLO, Home, assert_has, service};

#[test]
fn the_example_runs_sleeps_and_wakes() {
    let home = Home::new();
    let up = home.up(&["-f", HELLO]);
    let url = format!("http://hello.default.localhost:{}", up.http.0);
    up.until_line(&format!("default/hello: ready at {url}"));
    assert_eq!(up.http.post("hello", "/first"), (200, "Hello world!\n".into()));
    assert_eq!(home.output(&["logs", "hello"]), "asked for /first\n");
    assert_has(&home.output(&["status"]), &format!("default/hello: ready at {url}\n  REVISION"));
    for file in ["kubeconfig", "store.redb", "run", "."] {
        assert_eq!(fs::metadata(home.data_dir().join(file)).unwrap().permissions().mode() & 0o077, 0, "{file}");
    }

    let brief = "  template:\n    metadata: {annotations: {autoscaling.knative.dev/window: 6s}}\n";
    assert_has(
        &home.apply(fs::read_to_string(HELLO).unwrap().replace("  template:\n", brief)),
        "Service hello updated",
    );
    up.until_line("default/hello-00002: 0 instances");
    assert_eq!(up.http.post("hello", "/").0, 200);

    assert_eq!(home.output(&["delete", "-f", HELLO]), "Service hello deleted\n");
    up.until_line("default/hello: deleted");
}

#[test]
fn a_folder_is_applied_in_a_working_order_without_what_means_nothing_here() {
    let home = Home::new();
    let _up = home.up(&[]);
    let mut app = service("app", json!({"runtimeClassName": "wasm", "containers": [{"image": "bundled://hello"}]}));
    app["metadata"]["namespace"] = "team".into();
    app["spec"]["template"]["metadata"] = json!({"annotations": {"autoscaling.knative.dev/initial-scale": "0"}});
    let files = [
        ("a.json", app.to_string()),
        ("b.yml", "{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}}".into()),
        ("c.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: config-autoscaler, namespace: knative-serving}\n\
                    data: {allow-zero-initial-scale: 'true'}\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: team}}".into()),
        ("notes.txt", "not: [a manifest".into()),
    ];
    fs::create_dir(home.path("all")).unwrap();
    files.iter().for_each(|(name, text)| fs::write(home.path("all").join(name), text).unwrap());
    let output = home.run(&["apply", "-f", "all"]);
    assert_has(&String::from_utf8_lossy(&output.stderr), "warning: all/b.yml:1: Role \"reader\" is skipped");
    assert_has(&String::from_utf8_lossy(&output.stdout), "app: ready at http://app.team.localhost");

    app["kind"] = "Servise".into();
    assert_has(&home.error_output(&["apply", "-f", home.save(app)]), "no kind \"Servise\" in serving.knative.dev/v1");
}

#[test]
fn a_container_without_an_engine_says_how_to_get_one() {
    let home = Home::new();
    let _up = home.up(&[]);
    let app = home.save(service("app", json!({"containers": [{"image": "localhost/app"}]})));
    let error = home.error_output(&["apply", "-f", app]);
    assert_has(&error, "no container engine answers at /no/engine.sock");
    assert_has(&error, "Install Docker or Podman");
}

#[test]
fn commands_say_when_there_is_nothing_to_talk_to() {
    let home = Home::new();
    assert_has(&home.error_output(&["status"]), "`ebb up` is not running, and there is no kubeconfig");
    assert_has(
        &home.error_output(&["status", "--data-dir", "elsewhere"]),
        "no `ebb up` is running with the data directory",
    );
    assert_has(&home.output(&["completions", "bash"]), "--all-namespaces");
}

#[test]
fn applying_again_repairs_removes_keys_and_recreates() {
    let home = Home::new();
    let _up = home.up(&[]);
    let container = json!({"image": "bundled://hello", "envFrom": [{"secretRef": {"name": "login"}}]});
    let app = service("app", json!({"runtimeClassName": "wasm", "containers": [container]}));
    let secret =
        |texts| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "login"}, "stringData": texts});
    assert_has(&home.error_output(&["apply", "-f", home.save(&app)]), "the Secret \"login\" is not in the namespace");
    assert_has(&home.apply(format!("{app}\n---\n{}", secret(json!({"a": "1", "b": "2"})))), "app: ready");
    assert_eq!(home.apply(secret(json!({"a": "1"}))), "Secret login updated\n");

    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team}}";
    home.apply(namespace);
    home.output(&["delete", "-f", home.save(namespace)]);
    assert_eq!(home.apply(namespace), "Namespace team created\n");
    assert_has(&home.error_output(&["apply", "-f", home.save(namespace.replace("Namespace", "NameSpace"))]), "no kind");
}
