//! KnativeEventing, with releases of a small stand-in that are served in the cluster.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{resource, serve_files, until_failure};
use crate::{
    harness::{Namespace, Test, environment, items, kubectl, system},
    ingress::definition,
};

const NAMESPACE: &str = "knative-eventing";

fn object(version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": NAMESPACE}})
}

fn map(name: &str) -> String {
    object("v1", "ConfigMap", name).to_string()
}

fn release(version: &str) -> [(String, String); 4] {
    let mut controller = object("apps/v1", "Deployment", "eventing-controller");
    let container =
        json!({"name": "main", "image": "example.com/absent", "env": [{"name": "RELEASE", "value": version}]});
    let labels = json!({"app": "eventing"});
    controller["spec"] = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}}});
    let kind = definition("eventing.example.com", "Broker", "brokers");
    let core = format!("{kind}\n---\n{controller}\n---\n{}", map("config-ping-defaults"));
    let files = [
        ("eventing-core", core),
        ("in-memory-channel", map("channel")),
        ("mt-channel-broker", object("eventing.example.com/v1", "Broker", "built-in").to_string()),
        ("eventing-post-install", map("post-install")),
    ];
    files.map(|(file, text)| (format!("{version}/{file}.yaml"), text))
}

#[e2e(needs = [Exclusive, Install])]
fn eventing_is_installed_with_its_own_rights_and_removed_but_for_its_kinds() {
    let test = Test::start();
    let others = [("1.21.4/redis-source.yaml".into(), map("redis")), ("own.yaml".into(), map("own"))];
    let urls = serve_files(&test, &[&release("1.21.4")[..], &release("1.22.2"), &others].concat());
    let manifests = |start: &str| {
        Value::from_iter(urls.iter().filter(|url| url.contains(&format!("/{start}"))).map(|url| json!({"URL": url})))
    };
    let _undo = system::Undo::by(|| {
        kubectl(&format!(
            "delete --ignore-not-found --wait=false namespace/{NAMESPACE} crd/brokers.eventing.example.com"
        ))
        .run();
        kubectl("delete --ignore-not-found clusterrolebinding ebb-operator-admin").run();
    });
    kubectl(&format!("create namespace {NAMESPACE}")).run();
    let namespace = Namespace { name: NAMESPACE.into() };
    let configure = |version: &str, mut spec: Value| {
        spec["version"] = version.into();
        if spec["manifests"].is_null() {
            spec["manifests"] = manifests(&format!("{version}."));
        }
        spec["registry"] = json!({"override": {"eventing-controller/main": environment::pinned_app_image()}});
        kubectl("apply").manifest(resource("KnativeEventing", NAMESPACE, spec)).run();
        namespace.object("knativeeventing", NAMESPACE)
    };

    assert!(until_failure(&configure("1.21", json!({})), "Forbidden").contains("--operator-admin"));
    kubectl("apply --server-side").manifest(system::render("--only-operator --operator-admin").run()).run();
    let spec = json!({
        "config": {"ping-defaults": {"data-max-size": "9"}},
        "high-availability": {"replicas": 2},
    });
    assert_eq!(configure("1.21", spec).until_ready()["status"]["version"], "1.21.4");
    let (controller, settings) =
        (namespace.object("deployment", "eventing-controller"), namespace.object("configmap", "config-ping-defaults"));
    assert_eq!(controller.get()["status"]["availableReplicas"], 2);
    namespace.object("configmap", "redis").get();
    settings.patch(json!({"data": {"data-max-size": "1"}})).run();
    settings.until("is repaired", |it| it["data"]["data-max-size"] == "9");

    assert!(
        until_failure(&configure("1.23", json!({"manifests": manifests("own")})), "VersionSkipped")
            .contains("Go to 1.22 first")
    );
    let own = manifests("own");
    configure("1.22", json!({"additionalManifests": own})).until_ready();
    assert_eq!(controller.get()["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"], "1.22.2");
    namespace.object("configmap", "redis").until_gone();

    namespace.apply(object("eventing.example.com/v1", "Broker", "mine"));
    let resource = configure("1.22", json!({"manifests": own}));
    controller.until_gone();
    namespace.object("configmap", "own").get();
    resource.kubectl("delete").run();
    namespace.object("configmap", "own").until_gone();
    let brokers = namespace.kubectl("get brokers.eventing.example.com").json();
    assert_eq!(Vec::from_iter(items(&brokers["items"]).iter().map(|one| &one["metadata"]["name"])), ["mine"]);
}
