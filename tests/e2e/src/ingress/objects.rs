//! The objects of a class whose gateway is not there, and what the status says of each missing piece.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{app_of, definition};
use crate::harness::{Test, condition, items, kubectl, system};

#[e2e(needs = [Gateways])]
fn each_missing_piece_is_named_and_noticed_when_it_comes() {
    let test = Test::start();
    kubectl("delete crd httpproxies.projectcontour.io --ignore-not-found").run();
    test.apply(app_of("contour").scaling("initial-scale", "0"));
    let service = test.object("ksvc", "app");
    let until_says =
        |words: &str| service.until(words, |it| condition(it, "Ready")["message"].to_string().contains(words));
    until_says("CustomResourceDefinition of HTTPProxy (projectcontour.io/v1) is not installed");

    kubectl("apply").manifest(definition("projectcontour.io", "HTTPProxy", "httpproxies")).run();
    until_says("Service contour-external/envoy does not exist. Install the gateway, or see config-contour");
    let written = &test.kubectl("get httpproxies").json()["items"][0];
    let proxy = test.object("httpproxy", crate::harness::text(&written["metadata"]["name"]));
    proxy.patch(json!({"spec": {"routes": []}})).run();
    proxy.until("is repaired", |it| it["spec"] == written["spec"]);

    // Kourier's Envoy knows nothing of this host. No test that runs meanwhile uses Contour's settings.
    let layer = "ExternalIP: {class: contour-external, service: knative-serving/kourier}";
    let _gateway = system::configure("config-contour", "visibility", layer);
    until_says("got 404 Not Found");

    let generation = &proxy.get()["metadata"]["generation"];
    let invalid = json!({"type": "Valid", "status": "False", "observedGeneration": generation, "errors": [{"message": "no way"}]});
    proxy.patch(json!({"status": {"conditions": [invalid]}})).argument("--subresource=status").run();
    until_says("Contour rejects the HTTPProxy");
    service.until_condition("Ready", "False");
    service.kubectl("label").argument("networking.knative.dev/visibility=cluster-local").run();
    proxy.until_gone();
    service.until_ready();
}

#[e2e(needs = [Gateways])]
fn gateways_deliver_public_and_local_hosts_to_different_listeners() {
    let test = Test::start();
    test.deploy(&app_of("kourier").scaling("initial-scale", "0"));
    let (service, slice) = (test.object("service", "ebb-gateway"), test.kubectl("get endpointslices").json());
    let (ports, targets) = (&service.get()["spec"]["ports"], &slice["items"][0]["ports"]);
    let listener = |path: &Value| {
        let port = items(ports).iter().find(|port| port["port"] == path["splits"][0]["servicePort"]).unwrap();
        items(targets).iter().find(|target| target["name"] == port["name"]).unwrap()["port"].clone()
    };
    let kingress = test.object("kingress", "app").get();
    let rules = items(&kingress["spec"]["rules"]).iter();
    let found = rules
        .map(|rule| json!([rule["visibility"], Value::from_iter(items(&rule["http"]["paths"]).iter().map(listener))]));
    assert_eq!(Value::from_iter(found), json!([["ClusterLocal", [8081, 8081]], ["ExternalIP", [8083, 8083]]]));
}
