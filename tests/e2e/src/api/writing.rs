use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{assert_has, map};
use crate::harness::{App, Test, kubectl, text};

fn idle_app() -> App {
    App::named("app").scaling("initial-scale", "0")
}

#[e2e]
fn create_makes_the_core_kinds() {
    let test = Test::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, [0xff, 0]).unwrap();
    let binary = format!("--from-file=bytes={}", file.path().display());
    test.kubectl("create configmap map --from-literal=a=é --from-literal=empty=").argument(binary).run();
    let map = test.object("configmap", "map").get();
    assert_eq!([&map["data"], &map["binaryData"]], [&json!({"a": "é", "empty": ""}), &json!({"bytes": "/wA="})]);
    assert_has(&test.kubectl("create configmap map").refusal(), "already exists");

    test.kubectl("create secret generic secret --from-literal=a=b").run();
    let secret = test.object("secret", "secret");
    secret.kubectl("patch").argument(r#"--patch={"stringData": {"c": "d"}}"#).run();
    let secret = secret.get();
    assert_eq!(
        json!([secret["type"], secret["data"], secret["stringData"]]),
        json!(["Opaque", {"a": "Yg==", "c": "ZA=="}, null])
    );
    test.kubectl("create serviceaccount robot").run();

    let namespace = format!("{}-more", test.name);
    kubectl(&format!("create namespace {namespace}")).run();
    assert_eq!(kubectl(&format!("get namespace {namespace}")).json()["status"]["phase"], "Active");
    kubectl(&format!("delete namespace {namespace} --wait=false")).run();
}

#[e2e]
fn apply_adds_changes_and_removes() {
    let test = Test::start();
    for (name, verb) in [("client", "apply"), ("server", "apply --server-side")] {
        let object = test.object("configmap", name);
        test.kubectl(verb).manifest(map(name, json!({"kept": "1", "changed": "1", "dropped": "1"}))).run();
        object.patch(json!({"data": {"foreign": "1"}})).run();
        let second = map(name, json!({"kept": "1", "changed": "2", "added": "2"}));
        test.kubectl(verb).manifest(&second).run();
        let applied = object.get();
        assert_eq!(applied["data"], json!({"kept": "1", "changed": "2", "added": "2", "foreign": "1"}), "{verb}");
        test.kubectl(verb).manifest(&second).run();
        assert_eq!(object.get(), applied, "{verb}");
    }
    test.apply(json!({"apiVersion": "v1", "kind": "List", "items": [map("a", json!({})), map("b", json!({}))]}));
    test.kubectl("get configmaps a b").run();
}

#[e2e]
fn server_side_apply_keeps_managers_apart() {
    let test = Test::start();
    let apply = |flags: &str, data| test.kubectl(&format!("apply --server-side {flags}")).manifest(map("shared", data));
    let data = || test.object("configmap", "shared").get()["data"].clone();
    apply("--field-manager=one", json!({"a": "1", "both": "1"})).run();
    apply("--field-manager=two", json!({"b": "2", "both": "1"})).run();
    assert_has(&apply("--field-manager=two", json!({"a": "2"})).refusal(), "conflict with \"one\": .data.a");
    apply("--field-manager=two --force-conflicts", json!({"a": "2"})).run();
    assert_eq!(data(), json!({"a": "2", "both": "1"}));
    apply("--field-manager=one", json!(null)).run();
    assert_eq!(data(), json!({"a": "2"}));

    test.apply(map("moved", json!({"a": "1", "b": "1"})));
    test.kubectl("apply --server-side").manifest(map("moved", json!({"a": "2"}))).run();
    assert_eq!(test.object("configmap", "moved").get()["data"], json!({"a": "2"}));
}

#[e2e]
fn each_kind_of_patch_works() {
    let test = Test::start();
    test.apply(map("map", json!({"a": "1", "b": "1"})));
    let map = test.object("configmap", "map");
    let patch =
        |kind: &str, patch: Value| map.kubectl(&format!("patch --type={kind}")).argument(format!("--patch={patch}"));
    patch("strategic", json!({"data": {"a": null, "c": "1"}, "metadata": {"finalizers": ["test.ebb.dev/a"]}})).run();
    patch("strategic", json!({"metadata": {"finalizers": ["test.ebb.dev/b"]}})).run();
    patch("strategic", json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["test.ebb.dev/b"]}})).run();
    assert_eq!(map.get()["metadata"]["finalizers"], json!(["test.ebb.dev/a"]));
    patch("merge", json!({"data": {"d": "1"}, "metadata": {"finalizers": null}})).run();
    patch("json", json!([{"op": "move", "from": "/data/b", "path": "/data/e"}])).run();
    let failing = json!([{"op": "remove", "path": "/data/c"}, {"op": "test", "path": "/data/d", "value": "2"}]);
    assert_has(&patch("json", failing).refusal(), "is invalid");
    assert_eq!(map.get()["data"], json!({"c": "1", "d": "1", "e": "1"}));

    test.apply(idle_app());
    assert_has(&test.kubectl("patch ksvc app --patch={}").refusal(), "strategic");
}

#[e2e]
fn edit_and_replace_change_only_the_current_version() {
    let test = Test::start();
    test.apply(map("map", json!({"colour": "green"})));
    test.deploy(&idle_app().env("COLOUR", "green"));
    let stale = test.object("configmap", "map").get();
    for object in ["configmap map", "ksvc app"] {
        test.kubectl(&format!("edit {object}")).variable("KUBE_EDITOR", "sed -i s/green/blue/").run();
    }
    assert_eq!(test.object("configmap", "map").get()["data"]["colour"], "blue");
    test.object("ksvc", "app").until_status("latestReadyRevisionName", "app-00002");
    assert_has(&test.kubectl("replace").manifest(stale).refusal(), "the object has been modified");
}

#[e2e]
fn generation_counts_changes_of_the_spec_and_status_is_apart() {
    let test = Test::start();
    test.deploy(&idle_app());
    let service = test.object("ksvc", "app");
    service.patch(json!({"metadata": {"labels": {"a": "b"}}, "status": {"url": "forged"}})).run();
    service.kubectl("patch --subresource=status --type=merge").argument(r#"--patch={"spec": {"traffic": null}}"#).run();
    let same = service.get();
    assert_eq!(same["metadata"]["generation"], 1);
    assert!(text(&same["status"]["url"]).starts_with("http://") && same["spec"]["traffic"].is_array());
    test.apply(idle_app().env("A", "b"));
    assert_eq!(service.get()["metadata"]["generation"], 2);
}

#[e2e]
fn dry_run_stores_nothing_and_names_can_be_generated() {
    let test = Test::start();
    let tried = test.kubectl("create --dry-run=server").manifest(idle_app()).json();
    assert_eq!(tried["spec"]["template"]["spec"]["timeoutSeconds"], 300);
    assert_eq!(test.kubectl("get ksvc -o name").run(), "");

    let unnamed = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "some-"}});
    let created = test.kubectl("create").manifest(unnamed).json();
    let name = text(&created["metadata"]["name"]);
    assert!(name.starts_with("some-") && name.len() == 10, "{name}");
    test.kubectl(&format!("delete configmap {name} --dry-run=server")).run();
    assert_eq!(test.object("configmap", name).get(), created);
}

#[e2e]
fn malformed_objects_are_refused() {
    let test = Test::start();
    let labelled =
        |labels| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a", "labels": labels}});
    for (manifest, words) in [
        (idle_app().container("imagee", "x").to_string(), "unknown field \"spec.template.spec.containers[0].imagee\""),
        (idle_app().spec("timeoutSeconds", "long").to_string(), "timeoutSeconds"),
        (map("Capital", json!({})).to_string(), "metadata.name: Invalid value"),
        (map("a", json!({"../up": ""})).to_string(), "data[../up]: Invalid value"),
        (map("a", json!({"a": 1})).to_string(), "string"),
        (map("a", json!({"a": "x".repeat(2 << 20)})).to_string(), "Too long"),
        (map("a", json!({"a": "x".repeat(3 << 20)})).to_string(), "Request entity too large"),
        (labelled(json!({"a": "no spaces"})).to_string(), "metadata.labels: Invalid value"),
    ] {
        assert_has(&test.kubectl("create").manifest(manifest).refusal(), words);
    }
    test.kubectl("create configmap frozen").run();
    let frozen = test.object("configmap", "frozen");
    frozen.patch(json!({"immutable": true})).run();
    assert_has(&frozen.patch(json!({"data": {"a": "b"}})).refusal(), "immutable");
}
