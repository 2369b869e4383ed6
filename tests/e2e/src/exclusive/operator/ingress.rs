//! `spec.ingress`, and its absence.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use super::{configure, own, pod_spec, restore_afterwards, until_failure};
use crate::{
    harness::{App, Test, eventually, kubectl, system},
    ingress::{class, definition},
};

fn default_class() -> Value {
    own("configmap", "config-network").get()["data"]["ingress-class"].take()
}

#[e2e(needs = [Exclusive, Install])]
fn kourier_and_the_classes_that_need_only_settings() {
    let (test, _undo) = (Test::start(), restore_afterwards());
    let bootstrap = own("configmap", "kourier-bootstrap").get()["data"].take();
    system::namespace().apply(
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "test-bootstrap"}, "data": bootstrap}),
    );
    let kourier = json!({"enabled": true, "service-type": "NodePort", "bootstrap-configmap": "test-bootstrap"});
    configure(json!({"ingress": {"kourier": kourier}})).until_ready();
    assert_eq!(own("service", "kourier").get()["spec"]["type"], "NodePort");
    assert_eq!(pod_spec("kourier-gateway")["volumes"][0]["configMap"]["name"], "test-bootstrap");
    assert_eq!(test.deploy(&App::named("app")).through("KOURIER").revision(), "app-00001");

    let gateways =
        "- {class: edge, gateway: edge/outer, service: edge/outer, supported-features: [HTTPRouteRequestTimeout]}";
    for name in ["contour", "gateway-api"] {
        let config = json!({"network": {"ingress-class": class(name)}, "gateway": {"external-gateways": gateways}});
        let ingress = json!({name: {"enabled": true}, "kourier": {"enabled": true}});
        configure(json!({"ingress": ingress, "config": config})).until_ready();
        assert_eq!(default_class(), class(name));
    }
    assert_eq!(own("configmap", "config-gateway").get()["data"]["external-gateways"], gateways);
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
    configure(json!({"config": config})).until_ready();
    assert_eq!(default_class(), Value::Null);

    test.kubectl("create service clusterip istio-ingressgateway --tcp=80").run();
    configure(json!({"config": config, "version": "latest"})).until_ready();
    assert_eq!(default_class(), class("istio"));
    assert!(own("configmap", "config-istio").get()["data"]["external-gateways"].to_string().contains(&test.name));
    assert_eq!(test.object("service", "knative-local-gateway").get()["spec"]["ports"][0]["targetPort"], 8081);
    test.kubectl("delete service istio-ingressgateway").run();
    configure(json!({"config": config})).until_ready();
    assert_eq!(default_class(), class("istio"));

    let server = json!({"port": {"number": 443, "name": "https", "protocol": "HTTPS"}, "hosts": ["192.0.2.1"]});
    let istio = json!({
        "enabled": true,
        "knative-ingress-gateway": {"selector": {"edge": "outer"}},
        "knative-local-gateway": {"selector": {"edge": "inner"}, "servers": [server]},
    });
    configure(json!({"ingress": {"istio": istio}})).until_ready();
    let gateway = |name| own("gateways.networking.istio.io", name).get()["spec"].take();
    assert_eq!(gateway("knative-ingress-gateway")["selector"], json!({"edge": "outer"}));
    assert_eq!(gateway("knative-local-gateway"), json!({"selector": {"edge": "inner"}, "servers": [server]}));
    test.object("service", "knative-local-gateway").until_gone();
}
