//! Objects from a backup. The tests of `ebb up` try every order; this adds the children that only a cluster keeps.

use anyhow::ensure;
use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::harness::{App, HttpClient, Test, eventually, items};

/// As a backup tool creates an object: with no owner, no status and nothing that the API server sets.
fn as_new(mut object: Value) -> Value {
    let old = object["metadata"].take();
    object["metadata"] = json!({"name": old["name"], "labels": old["labels"], "annotations": old["annotations"]});
    object.as_object_mut().expect("an object").remove("status");
    object
}

#[e2e]
fn split_and_domain_come_back_from_a_backup_of_everything() {
    let test = Test::start();
    test.deploy(&App::named("app").env("VERSION", "stable"));
    let traffic = json!([
        {"revisionName": "app-00001", "percent": 90, "tag": "stable"},
        {"latestRevision": true, "percent": 10, "tag": "canary"},
    ]);
    let canary = App::named("app").env("VERSION", "canary").traffic(traffic);
    let client = test.deploy(&canary.clone().annotation("example.com/note", "to be removed"));
    let domain = format!("{}.example.org", test.name);
    test.apply(json!({
        "apiVersion": "networking.internal.knative.dev/v1alpha1", "kind": "ClusterDomainClaim",
        "metadata": {"name": domain}, "spec": {"namespace": test.name},
    }));
    test.apply(json!({
        "apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping", "metadata": {"name": domain},
        "spec": {"ref": {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"}},
    }));
    let (service, mapping) = (test.object("ksvc", "app"), test.object("domainmapping", &domain));
    mapping.until_ready();
    let before = service.get()["status"]["traffic"].take();

    let kinds = ["svc", "deployments", "kingress", "podautoscalers", "configurations", "domainmappings", "revisions"];
    let kinds = [&kinds[..], &["rt", "ksvc"]].concat();
    let list = |kinds: &str| items(&test.kubectl(&format!("get {kinds}")).json()["items"]).to_vec();
    let backup = Vec::from_iter(kinds.iter().flat_map(|kind| list(kind)).map(as_new));
    test.kubectl("delete ksvc,domainmappings --all").run();
    eventually("everything is gone", || {
        let left = list(&kinds.join(","));
        ensure!(left.is_empty(), "{} objects", left.len());
        Ok(())
    });
    for object in &backup {
        // `ebb up` takes no Deployments from users.
        let outcome = test.kubectl("create").manifest(object).try_run();
        assert!(outcome.is_ok() || object["kind"] == "Deployment", "{outcome:?}");
    }

    let restored = service.until("is ready, with its split", |it| it["status"]["traffic"] == before);
    service.until_ready();
    mapping.until_ready();
    for version in ["stable", "canary"] {
        assert_eq!(HttpClient::at(&format!("{version}-{}", client.host)).get("/")["env"]["VERSION"], version);
    }
    HttpClient::at(&domain).get("/");
    eventually("every child has an owner and the new uids", || {
        for child in list("svc,deployments,kingress,podautoscalers,configurations,revisions,rt") {
            ensure!(child["metadata"]["ownerReferences"].is_array(), "{child:#}");
        }
        for revision in list("revisions") {
            let label = &revision["metadata"]["labels"]["serving.knative.dev/serviceUID"];
            ensure!(*label == restored["metadata"]["uid"], "{revision:#}");
        }
        Ok(())
    });

    service.patch(json!({"spec": {"template": {"metadata": {"annotations": {"example.com/note": null}}}}})).run();
    let next = test.object("revision", "app-00003").until_ready();
    assert_eq!(next["metadata"]["annotations"]["example.com/note"], Value::Null);
    test.kubectl(&format!("delete clusterdomainclaim {domain}")).run();
}
