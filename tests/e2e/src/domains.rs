//! DomainMappings and their claims.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::{Value, json};

use crate::harness::{App, Certificate, Site, Test, condition, eventually, kubectl, text};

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
    let site = Site::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app").label("networking.knative.dev/visibility", "cluster-local"));
    claim(&test, &site.host, "default");
    test.apply(mapping(&site.host));
    let object = test.object("domainmapping", &site.host);
    // The controller may hear of the mapping before the claim, and then first fails it for having none.
    let refused = object.until("is refused", |it| condition(it, "Ready")["reason"] == "DomainAlreadyClaimed");
    assert_eq!(condition(&refused, "Ready")["status"], "False");
    assert_eq!(site.status("/"), StatusCode::NOT_FOUND);

    claim(&test, &site.host, &test.name);
    assert_eq!(object.until_ready()["status"]["url"], site.url());
    assert_eq!(site.get("/")["headers"]["host"], site.host);
    test.deploy(&App::named("app").env("NEW", "yes"));
    assert_eq!(site.revision(), "app-00002");

    claim(&test, &site.host, "default");
    site.until_status(StatusCode::NOT_FOUND);
}

#[e2e]
fn a_core_service_may_be_a_tag_but_no_external_name() {
    let test = Test::start();
    let site = Site::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app").traffic(json!([{"latestRevision": true, "percent": 100, "tag": "beta"}])));
    claim(&test, &site.host, &test.name);
    let map_to = |service: &str| {
        let mut wanted = mapping(&site.host);
        wanted["spec"]["ref"] = json!({"apiVersion": "v1", "kind": "Service", "name": service});
        test.apply(wanted);
        test.object("domainmapping", &site.host)
    };
    map_to("beta-app").until_ready();
    assert_eq!(site.revision(), "app-00001");

    let spec = json!({"type": "ExternalName", "externalName": "private.other.test"});
    test.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "away"}, "spec": spec}));
    map_to("away").until("is refused", |it| condition(it, "Ready")["reason"] == "BackendForbidden");
    site.until_status(StatusCode::SERVICE_UNAVAILABLE);
}

#[e2e]
fn a_route_cannot_take_a_claimed_host() {
    let test = Test::start();
    claim(&test, &format!("app.{}.example.com", test.name), "default");
    test.apply(App::named("app").scaling("initial-scale", "0"));
    let service = test.object("ksvc", "app").until_condition("Ready", "False");
    assert!(text(&condition(&service, "Ready")["message"]).contains("ClusterDomainClaim"), "{service:#}");
}

#[e2e]
fn a_certificate_is_awaited_served_and_reloaded() {
    let test = Test::start();
    let site = Site::at(&format!("{}.example.org", test.name));
    test.deploy(&App::named("app"));
    claim(&test, &site.host, &test.name);
    let mut secure = mapping(&site.host);
    secure["spec"]["tls"] = json!({"secretName": "own"});
    secure["metadata"]["annotations"] = json!({"networking.knative.dev/http-protocol": "redirected"});
    test.apply(secure);
    let object = test.object("domainmapping", &site.host);
    object.until("names the Secret", |it| condition(it, "Ready")["reason"] == "CertificateMissing");

    let first = Certificate::store(&test, "own", &site.host);
    assert_eq!(object.until_ready()["status"]["url"], format!("https://{}", site.host));
    let secure = site.through("CLUSTER_GATEWAY_TLS");
    assert_eq!(first.try_get(&secure).unwrap()["headers"]["x-forwarded-proto"], "https");
    assert_eq!(site.status("/"), StatusCode::MOVED_PERMANENTLY);
    let second = Certificate::store(&test, "own", &site.host);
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
