//! `external-domain-tls`, with the test acting as cert-manager, and claims that are made automatically.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use crate::{
    domains::mapping,
    harness::{App, Certificate, Test, condition, eventually, kubectl, system, text},
    ingress::definition,
};

#[e2e(needs = [Exclusive, Install])]
fn a_route_gets_a_certificate_and_loses_it() {
    let test = Test::start();
    kubectl("apply").manifest(definition("cert-manager.io", "Certificate", "certificates")).run();
    let client = test.deploy(&App::named("app"));
    let (route, enabled) =
        (test.object("route", "app"), system::configure("config-network", "external-domain-tls", "Enabled"));
    let until_says =
        |words: &str| route.until(words, |it| condition(it, "CertificateProvisioned").to_string().contains(words));
    until_says("has no issuerRef");
    let _issuer = system::configure("config-certmanager", "issuerRef", "{kind: ClusterIssuer, name: ours}");
    let name = format!("route-{}", text(&until_says("HTTPDowngrade")["metadata"]["uid"]));
    let wanted = test.object("certificates.cert-manager.io", &name);
    assert_eq!(
        wanted.get()["spec"],
        json!({"secretName": name, "dnsNames": [client.host], "issuerRef": {"kind": "ClusterIssuer", "name": "ours"}})
    );
    client.get("/");

    let certificate = Certificate::store(&test, &name, &client.host);
    let ready = json!({"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1}]});
    wanted.patch(json!({"status": ready})).argument("--subresource=status").run();
    route.until_status("url", format!("https://{}", client.host));
    eventually("it is served", || certificate.try_get(&client.through("CLUSTER_GATEWAY_TLS")));
    let redirected = system::configure("config-network", "http-protocol", "Redirected");
    client.until_status(StatusCode::MOVED_PERMANENTLY);

    drop((redirected, enabled));
    wanted.until_gone();
    route.until_status("url", client.url());
}

#[e2e(needs = [Exclusive, Install])]
fn an_automatic_claim_lasts_as_long_as_its_mapping() {
    let test = Test::start();
    test.deploy(&App::named("app"));
    let host = format!("{}.example.org", test.name);
    test.apply(mapping(&host));
    let object = test.object("domainmapping", &host);
    assert_eq!(condition(&object.until_condition("Ready", "False"), "Ready")["reason"], "DomainClaimFailed");
    let _automatic = system::configure("config-network", "autocreate-cluster-domain-claims", "true");
    object.until_ready();
    object.kubectl("delete").run();
    test.object("clusterdomainclaim", &host).until_gone();
}
