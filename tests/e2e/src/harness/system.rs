//! ebb's own namespace, and changes to it that undo themselves. Only an exclusive test may make one.

use std::{
    panic::{self, AssertUnwindSafe},
    thread,
};

use serde_json::{Value, json};

use super::{App, ebb, environment, eventually, items, kubectl, kubectl::CommandLine, namespace::Namespace};

pub const WEBHOOK_CONFIGURATIONS: [&str; 2] = ["mutatingwebhookconfiguration", "validatingwebhookconfiguration"];

pub fn namespace() -> Namespace {
    Namespace { name: "knative-serving".into() }
}

/// `ebb manifests` for the installed images.
pub fn render(flags: &str) -> CommandLine {
    let [image, envoy] = ["EBB_IMAGE", "EBB_ENVOY_IMAGE"].map(environment::variable);
    ebb(&format!("manifests --image {image} --envoy-image {envoy} {flags}"))
}

pub fn manifests() -> String {
    render("").run()
}

/// Puts back whatever of the install a test has changed.
pub fn reinstall() {
    kubectl("apply --server-side --force-conflicts").manifest(manifests()).run();
}

/// Puts something back when dropped, whether or not the test passed.
#[must_use]
pub struct Undo(Box<dyn Fn()>);

impl Undo {
    pub fn by(undo: impl Fn() + 'static) -> Self {
        Self(Box::new(undo))
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        if thread::panicking() {
            // A second panic that escaped would abort the whole run.
            let _ = panic::catch_unwind(AssertUnwindSafe(&self.0));
        } else {
            self.0();
        }
    }
}

/// Sets a key of a config map; null removes it.
#[track_caller]
pub fn configure(map: &str, key: &'static str, value: impl Into<Value>) -> Undo {
    let map = namespace().object("configmap", map);
    let before = map.get()["data"][key].clone();
    map.patch(json!({"data": {key: value.into()}})).run();
    Undo::by(move || {
        map.patch(json!({"data": {key: before}})).run();
    })
}

/// Runs this many pods of `controller` or `proxy`, all ready.
pub fn scale(component: &'static str, replicas: usize) -> Undo {
    let scale = move |replicas: usize| {
        namespace().kubectl(&format!("scale deployment ebb-{component} --replicas={replicas}")).run();
        until_settled(component);
    };
    let before = replicas_of(component);
    let undo = Undo::by(move || scale(before));
    scale(replicas);
    undo
}

/// Replaces the pods of `controller` or `proxy`, and waits until the new ones work.
#[track_caller]
pub fn restart(component: &str) {
    namespace().kubectl(&format!("delete pods --selector={} --timeout=90s", selector(component))).run();
    until_settled(component);
    until_admitting();
}

/// Waits until a component has as many pods as it should, all ready and none on its way out.
#[track_caller]
pub fn until_settled(component: &str) {
    let replicas = replicas_of(component);
    for pod in namespace().until_pods(&selector(component), replicas) {
        namespace().object("pod", super::text(&pod["metadata"]["name"])).until_ready();
    }
    let is_settled =
        |deployment: &Value| deployment["status"]["availableReplicas"].as_u64().unwrap_or(0) == replicas as u64;
    namespace().object("deployment", &format!("ebb-{component}")).until("has its pods available", is_settled);
}

#[track_caller]
pub fn until_admitting() {
    eventually("the webhook admits a Service", || {
        namespace().kubectl("create --dry-run=server").manifest(App::named("trial")).try_run()
    });
}

/// Lets objects into a namespace unchecked, as if stored by another version. The API server notices a moment later.
pub fn suspend_admission(namespace: &str) -> Undo {
    // A match condition is an entry of its own in a keyed list, so the install stays the owner of all its fields.
    fn patch_webhooks(condition: Value) {
        for kind in WEBHOOK_CONFIGURATIONS {
            let configuration = kubectl(&format!("get {kind} ebb")).json();
            let webhooks: Vec<_> = items(&configuration["webhooks"])
                .iter()
                .map(|webhook| json!({"name": webhook["name"], "matchConditions": [condition]}))
                .collect();
            kubectl(&format!("patch {kind} ebb --patch")).argument(json!({"webhooks": webhooks})).run();
        }
    }
    let undo = Undo::by(|| patch_webhooks(json!({"name": "suspended-by-test", "$patch": "delete"})));
    patch_webhooks(json!({"name": "suspended-by-test", "expression": format!("request.namespace != '{namespace}'")}));
    undo
}

/// Those of `controller` or `proxy`, once they have settled.
pub fn pods_of(component: &str) -> Vec<Value> {
    until_settled(component);
    namespace().until_pods(&selector(component), replicas_of(component))
}

pub fn replicas_of(component: &str) -> usize {
    let deployment = namespace().object("deployment", &format!("ebb-{component}")).get();
    serde_json::from_value(deployment["spec"]["replicas"].clone()).expect("a count")
}

fn selector(component: &str) -> String {
    format!("app.kubernetes.io/name=ebb,app.kubernetes.io/component={component}")
}
