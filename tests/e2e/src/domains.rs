//! DomainMappings and their claims.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::harness::{App, Certificate, HttpClient, Test, condition, eventually, kubectl};

pub fn mapping(host: &str) -> Value {
    let target = json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "name": "app"});
    json!({"apiVersion": "serving.knative.dev/v1beta1", "kind": "DomainMapping", "metadata": {"name": host}, "spec": {"ref": target}})
}

/// The claim goes with the namespace.
pub fn claim(test: &Test, host: &str, namespace: &str) {
    let uid = &test.object("namespace", &test.name).get()["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "Namespace", "name": test.name, "uid": uid});
    let (version, metadata) =
        ("networking.internal.knative.dev/v1alpha1", json!({"name": host, "ownerReferences": [owner]}));
    let claim = json!({"apiVersion": version, "kind": "ClusterDomainClaim", "metadata": metadata, "spec": {"namespace": namespace}});
    kubectl("apply").manifest(claim).run();
}

#[e2e]
fn a_domain_answers_only_for_the_namespace_that_holds_its_claim() {
    let test = Test::start();
    let client = HttpClient::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app").label("networking.knative.dev/visibility", "cluster-local"));
    claim(&test, &client.host, "default");
    test.apply(mapping(&client.host));
    let object = test.object("domainmapping", &client.host);
    // The controller may see the mapping before the claim, and then first fails it for having none.
    let refused = object.until("is refused", |it| condition(it, "Ready")["reason"] == "DomainAlreadyClaimed");
    assert_eq!(condition(&refused, "Ready")["status"], "False");
    assert_eq!(client.status("/"), StatusCode::NOT_FOUND);

    claim(&test, &client.host, &test.name);
    assert_eq!(object.until_ready()["status"]["url"], client.url());
    assert_eq!(client.get("/")["headers"]["host"], client.host);
    test.deploy(&App::named("app").env("NEW", "yes"));
    assert_eq!(client.revision(), "app-00002");

    claim(&test, &client.host, "default");
    client.until_status(StatusCode::NOT_FOUND);
}

#[e2e]
fn a_core_service_may_be_a_tag_but_no_external_name() {
    let test = Test::start();
    let client = HttpClient::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app").traffic(json!([{"latestRevision": true, "percent": 100, "tag": "beta"}])));
    claim(&test, &client.host, &test.name);
    let map_to = |service: &str| {
        let mut wanted = mapping(&client.host);
        wanted["spec"]["ref"] = json!({"apiVersion": "v1", "kind": "Service", "name": service});
        test.apply(wanted);
        test.object("domainmapping", &client.host)
    };
    map_to("beta-app").until_ready();
    assert_eq!(client.revision(), "app-00001");

    let spec = json!({"type": "ExternalName", "externalName": "private.other.test"});
    test.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "away"}, "spec": spec}));
    map_to("away").until("is refused", |it| condition(it, "Ready")["reason"] == "BackendForbidden");
    client.until_status(StatusCode::SERVICE_UNAVAILABLE);
}

#[e2e]
fn a_certificate_is_awaited_served_and_reloaded() {
    let test = Test::start();
    let client = HttpClient::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app"));
    claim(&test, &client.host, &test.name);
    let mut secure = mapping(&client.host);
    secure["spec"]["tls"] = json!({"secretName": "own"});
    secure["metadata"]["annotations"] = json!({"networking.knative.dev/http-protocol": "redirected"});
    test.apply(secure);
    let object = test.object("domainmapping", &client.host);
    object.until("names the Secret", |it| condition(it, "Ready")["reason"] == "CertificateMissing");

    let first = Certificate::store(&test, "own", &client.host);
    assert_eq!(object.until_ready()["status"]["url"], format!("https://{}", client.host));
    let secure = client.through("CLUSTER_GATEWAY_TLS");
    assert_eq!(first.try_get(&secure).unwrap()["headers"]["x-forwarded-proto"], "https");
    assert_eq!(client.status("/"), StatusCode::MOVED_PERMANENTLY);
    let second = Certificate::store(&test, "own", &client.host);
    eventually("the new certificate is served", || second.try_get(&secure));
}

#[e2e]
fn a_mapping_that_cannot_work_is_refused() {
    let test = Test::start();
    let mut foreign = mapping("app.other.svc");
    foreign["spec"]["ref"]["namespace"] = "other".into();
    let refusal = test.kubectl("apply").manifest(foreign).refusal();
    assert!(
        refusal.contains("metadata.name: may not be") && refusal.contains("spec.ref.namespace: must be"),
        "{refusal}"
    );
}
