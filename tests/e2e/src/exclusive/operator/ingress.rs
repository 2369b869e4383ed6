//! `spec.ingress`, and its absence.

use ebb_e2e_macros::e2e;
use serde_json::json;

use super::{configure, pod_spec, restore_afterwards, system_object, until_failure};
use crate::{
    harness::{App, Test, eventually, kubectl, system},
    ingress::{class, definition},
};

#[e2e(needs = [Exclusive, Gateways, Install])]
fn kourier_is_installed_with_its_settings_and_serves() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let bootstrap = system_object("configmap", "kourier-bootstrap").get()["data"].take();
    system::namespace().apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "test-bootstrap"}, "data": bootstrap}),
    );
    let kourier = json!({"enabled": true, "service-type": "NodePort", "bootstrap-configmap": "test-bootstrap"});
    configure(json!({"ingress": {"kourier": kourier}})).until_ready();
    assert_eq!(system_object("service", "kourier").get()["spec"]["type"], "NodePort");
    assert_eq!(pod_spec("kourier-gateway")["volumes"][0]["configMap"]["name"], "test-bootstrap");
    assert_eq!(test.deploy(&App::named("app")).through("KOURIER").revision(), "app-00001");
}

#[e2e(needs = [Exclusive, Install])]
fn istio_is_found_in_its_namespace_and_gets_its_gateways() {
    let test = Test::start();
    let _kind = system::Undo::by(|| drop(kubectl("delete crd gateways.networking.istio.io --ignore-not-found").run()));
    let _undo = restore_afterwards();
    let enabled = json!({"ingress": {"istio": {"enabled": true}}});
    assert!(until_failure(&configure(enabled), "KindNotInstalled").contains("Gateway in networking.istio.io/v1"));
    kubectl("apply").manifest(definition("networking.istio.io", "Gateway", "gateways")).run();
    eventually("the kind is served", || kubectl("get gateways.networking.istio.io").try_run());

    let local = format!(
        "- {{name: knative-local-gateway, namespace: knative-serving, service: knative-local-gateway.{}.svc.cluster.local}}",
        test.name
    );
    let config = json!({"istio": {"local-gateways": local}});
    test.kubectl("create service clusterip istio-ingressgateway --tcp=80").run();
    configure(json!({"config": config})).until_ready();
    assert_eq!(system_object("configmap", "config-network").get()["data"]["ingress-class"], class("istio"));
    assert!(
        system_object("configmap", "config-istio").get()["data"]["external-gateways"].to_string().contains(&test.name)
    );
    assert_eq!(test.object("service", "knative-local-gateway").get()["spec"]["ports"][0]["targetPort"], 8081);
    let server = json!({"port": {"number": 443, "name": "https", "protocol": "HTTPS"}, "hosts": ["192.0.2.1"]});
    let istio = json!({
        "enabled": true,
        "knative-ingress-gateway": {"selector": {"edge": "outer"}},
        "knative-local-gateway": {"selector": {"edge": "inner"}, "servers": [server]},
    });
    configure(json!({"ingress": {"istio": istio}})).until_ready();
    let gateway = |name| system_object("gateways.networking.istio.io", name).get()["spec"].take();
    assert_eq!(gateway("knative-ingress-gateway")["selector"], json!({"edge": "outer"}));
    assert_eq!(gateway("knative-local-gateway"), json!({"selector": {"edge": "inner"}, "servers": [server]}));
    test.object("service", "knative-local-gateway").until_gone();
}
