//! A Service with a canary, restored from a backup in every order.

use std::time::{Duration, Instant};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch},
};
use serde_json::{Value, from_value, json};

use crate::harness::{Home, HttpClient, TIMEOUT, guest};

const KINDS: [&str; 4] = ["Service", "Configuration", "Route", "Revision"];

struct TestNamespace {
    client: Client,
    namespace: String,
}

impl TestNamespace {
    fn api(&self, kind: &str) -> Api<DynamicObject> {
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("serving.knative.dev", "v1", kind));
        Api::namespaced_with(self.client.clone(), &self.namespace, &resource)
    }

    async fn list(&self, kind: &str) -> Vec<Value> {
        self.api(kind).list(&Default::default()).await.expect("a list").iter().map(|one| json!(one)).collect()
    }

    async fn until(&self, kind: &str, what: &str, check: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        let deadline = Instant::now() + TIMEOUT;
        loop {
            let found = self.list(kind).await;
            if check(&found) {
                return found;
            }
            assert!(Instant::now() < deadline, "in {} no {kind} {what}: {:#}", self.namespace, json!(found));
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    /// Lets ebb act on each kind before the next one comes.
    async fn restore(&self, backup: &[(&str, Value)], order: [&str; 4], kept: &[&str]) {
        let namespace = from_value::<Namespace>(json!({"metadata": {"name": self.namespace}})).expect("a namespace");
        Api::all(self.client.clone()).create(&Default::default(), &namespace).await.expect("a new namespace");
        for (step, kind) in order.into_iter().enumerate() {
            for (_, object) in backup.iter().filter(|(of, _)| *of == kind) {
                let old = &object["metadata"];
                let mut metadata =
                    Value::from_iter(["name", "labels"].iter().chain(kept).map(|key| (*key, old[key].clone())));
                if let Some(note) = old["annotations"].get("example.com/note") {
                    metadata["annotations"]["example.com/note"] = note.clone();
                }
                let new = json!({
                    "apiVersion": "serving.knative.dev/v1", "kind": kind, "metadata": metadata, "spec": object["spec"],
                });
                let created = self.api(kind).create(&Default::default(), &from_value(new).expect("an object")).await;
                let is_made_by_service = kind != "Revision" && order[..step].contains(&"Service");
                assert!(created.is_ok() || is_made_by_service, "{order:?}: {created:?}");
            }
            self.until(kind, "has a status", |all| all.iter().all(|one| one["status"]["conditions"].is_array())).await;
        }
    }

    async fn until_serving(&self, canary: &str) {
        self.until("Service", "is ready with its split", |services| {
            let status = &services[0]["status"];
            let targets = status["traffic"].as_array().into_iter().flatten();
            let split = Value::from_iter(targets.map(|target| json!([target["revisionName"], target["percent"]])));
            let is_ready = |condition: &Value| condition["type"] == "Ready" && condition["status"] == "True";
            split == json!([["shop-00001", 90], [canary, 10]])
                && status["conditions"].as_array().is_some_and(|all| all.iter().any(is_ready))
        })
        .await;
    }

    fn version(&self, http: HttpClient, tag: &str) -> String {
        let request = format!("GET /env/VERSION HTTP/1.0\r\nhost: {tag}-shop.{}.localhost\r\n\r\n", self.namespace);
        http.send(&request).expect("an answer").1
    }
}

fn orders() -> Vec<[&'static str; 4]> {
    let all = (0..4_usize.pow(4)).map(|number| [1, 4, 16, 64].map(|place| KINDS[number / place % 4]));
    all.filter(|order| KINDS.iter().all(|kind| order.contains(kind))).collect()
}

#[tokio::test]
async fn a_split_comes_back_from_a_backup_in_any_order() {
    let home = Home::new();
    let up = home.up(&[]);
    let mut shop = guest("shop");
    shop["spec"]["template"]["spec"]["containers"][0]["env"] = json!([{"name": "VERSION", "value": "stable"}]);
    home.apply(&shop);
    shop["spec"]["template"]["spec"]["containers"][0]["env"][0]["value"] = "canary".into();
    shop["spec"]["template"]["metadata"] = json!({"annotations": {"example.com/note": "to be removed"}});
    shop["spec"]["traffic"] = json!([
        {"revisionName": "shop-00001", "percent": 90, "tag": "stable"},
        {"latestRevision": true, "percent": 10, "tag": "canary"},
    ]);
    home.apply(&shop);
    let (client, mut backup) = (home.client().await, Vec::new());
    let original = TestNamespace { client: client.clone(), namespace: "default".into() };
    for kind in KINDS {
        backup.extend(original.list(kind).await.into_iter().map(|object| (kind, object)));
    }

    let restore = async |(number, order): (usize, [&str; 4])| {
        let copy = TestNamespace { client: client.clone(), namespace: order.join("-").to_lowercase() };
        let kept = [&["annotations"][..], &["annotations", "ownerReferences"], &[]][number % 3];
        copy.restore(&backup, order, kept).await;
        copy.until_serving("shop-00002").await;
        let service = copy.list("Service").await.remove(0);
        let is_adopted = |revision: &Value| {
            let (labels, owner) = (&revision["metadata"]["labels"], &revision["metadata"]["ownerReferences"][0]);
            labels["serving.knative.dev/serviceUID"] == service["metadata"]["uid"]
                && labels["serving.knative.dev/configurationUID"] == owner["uid"]
        };
        let revisions = copy.until("Revision", "is adopted", |all| all.iter().all(is_adopted)).await;
        assert_eq!(revisions.len(), 2, "{order:?}");
        copy
    };
    let copies = join_all(orders().into_iter().enumerate().map(restore)).await;
    for copy in &copies {
        assert_eq!(["stable", "canary"].map(|tag| copy.version(up.http, tag)), ["stable", "canary"]);
    }

    // The next template gets the next name, and a field that the Service loses is lost by its Configuration too.
    let edit = json!({"spec": {"template": {"metadata": {"annotations": {"example.com/note": null}}}}});
    for copy in copies.iter().step_by(7) {
        copy.api("Service").patch("shop", &Default::default(), &Patch::Merge(&edit)).await.unwrap();
        copy.until_serving("shop-00003").await;
    }
}
