use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{assert_has, map};
use crate::harness::{Test, kubectl};

/// Creates a ConfigMap, and returns a reference to it.
fn create(test: &Test, name: &str, owners: &[&Value], finalizers: &[&str]) -> Value {
    let mut map = map(name, json!({}));
    map["metadata"] = json!({"name": name, "ownerReferences": owners, "finalizers": finalizers});
    let uid = &test.kubectl("create").manifest(map).json()["metadata"]["uid"];
    json!({"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid, "blockOwnerDeletion": true})
}

fn is_being_deleted(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

#[e2e]
fn deletion_cascades_unless_another_owner_stays() {
    let test = Test::start();
    let [owner, other] = ["owner", "other"].map(|name| create(&test, name, &[], &[]));
    let child = create(&test, "child", &[&owner], &[]);
    create(&test, "grandchild", &[&child], &[]);
    create(&test, "shared", &[&owner, &other], &[]);
    test.kubectl("delete configmap owner").run();
    test.object("configmap", "grandchild").until_gone();
    test.object("configmap", "shared").until("has one owner", |it| it["metadata"]["ownerReferences"] == json!([other]));
}

#[e2e]
fn orphans_stay() {
    let test = Test::start();
    create(&test, "child", &[&create(&test, "owner", &[], &[])], &[]);
    test.kubectl("delete configmap owner --cascade=orphan").run();
    assert_eq!(test.object("configmap", "child").get()["metadata"]["ownerReferences"], Value::Null);
}

#[e2e]
fn foreground_deletion_waits_for_a_held_grandchild() {
    let test = Test::start();
    let child = create(&test, "child", &[&create(&test, "owner", &[], &[])], &[]);
    create(&test, "held", &[&child], &["test.ebb.dev/hold"]);
    test.kubectl("delete configmap owner --cascade=foreground --wait=false").run();
    let (owner, held) = (test.object("configmap", "owner"), test.object("configmap", "held"));
    held.until("is being deleted", is_being_deleted);
    assert!(is_being_deleted(&owner.get()));
    held.patch(json!({"metadata": {"finalizers": null}})).run();
    owner.until_gone();
    assert_has(&held.kubectl("get").refusal(), "NotFound");
}

#[e2e]
fn namespace_ends_when_it_is_empty() {
    let test = Test::start();
    create(&test, "held", &[], &["test.ebb.dev/hold"]);
    kubectl(&format!("delete namespace {} --wait=false", test.name)).run();
    let held = test.object("configmap", "held");
    held.until("is being deleted", is_being_deleted);
    assert_has(&test.kubectl("create configmap late").refusal(), "is being terminated");
    held.patch(json!({"metadata": {"finalizers": null}})).run();
    test.object("namespace", &test.name).until_gone();
    assert_has(&kubectl("delete namespace default --dry-run=server").refusal(), "may not be deleted");
}
