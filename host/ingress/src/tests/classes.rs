//! Classes with a plugin, and changes of class. No gateway has a ready pod, so nothing is probed.

use std::collections::BTreeSet;

use ebb_api::{SYSTEM_NAMESPACE, keys};
use ebb_testing::FakeApi;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::fixture::{Controller, class, generated, pass_seconds, put_gateway, tls_secret};

const HOST: &str = "app.example.com";
const HTTP_PROXY: &str = "app-contour-external-app.example.com";

/// The example ingress plugin, as a third party built it. It writes an EdgeRoute for each public rule.
const EDGE: &[u8] = include_bytes!("../../../sandbox/tests/fixtures/0.1.0/ingress.wasm");

fn api_with_contour() -> FakeApi {
    let api = FakeApi::new();
    api.install("projectcontour.io/v1", "HTTPProxy");
    api
}

fn api_with_edge() -> FakeApi {
    let api = FakeApi::new();
    api.install("example.com/v1", "EdgeRoute");
    let (metadata, data) =
        (json!({"namespace": SYSTEM_NAMESPACE, "name": "edge"}), json!({"code": ByteString(EDGE.into())}));
    api.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "binaryData": data}));
    let spec = json!({
        "source": {"configMap": {"name": "edge", "key": "code"}},
        "configuration": {"gateway": "edge/envoy"},
        "grants": [{"apiVersion": "example.com/v1", "kind": "EdgeRoute", "access": "Own"}],
    });
    let status = json!({"kind": "ingress"});
    api.put(json!({"apiVersion": "ebb.dev/v1alpha1", "kind": "Plugin", "metadata": {"name": "edge"}, "spec": spec, "status": status}));
    api.put(generated("app", "edge", HOST));
    api
}

fn of_class(name: &str) -> Value {
    json!({"metadata": {"annotations": {keys::INGRESS_CLASS.preferred(): class(name)}}})
}

#[tokio::test(start_paused = true)]
async fn each_missing_piece_is_named_and_noticed_when_it_comes() {
    let controller = Controller::leader(&FakeApi::new()).await;
    controller.put(generated("app", "contour", HOST)).await;
    controller.proxy_serves("app").await;
    controller.assert("app", "False KindNotInstalled", "HTTPProxy (projectcontour.io/v1) is not installed");

    controller.api.install("projectcontour.io/v1", "HTTPProxy");
    pass_seconds(10).await;
    assert_eq!(controller.names("HTTPProxy"), [HTTP_PROXY]);
    let message = "Service contour-external/envoy does not exist. Install the gateway, or see config-contour";
    controller.assert("app", "False GatewayMissing", message);

    put_gateway(&controller.api, "edge", "envoy", "10.2.0.1:8080", false);
    controller
        .configure("config-contour", "visibility", "ExternalIP: {class: contour-external, service: edge/envoy}")
        .await;
    controller.assert("app", "Unknown GatewayDown", "edge/envoy has no ready pod");
    assert_eq!(
        controller.status("app")["publicLoadBalancer"]["ingress"][0]["domainInternal"],
        "envoy.edge.svc.cluster.local"
    );

    controller.put(generated("app", "contour", "app.team")).await;
    controller.proxy_serves("app").await;
    controller.assert("app", "True", "");
    assert_eq!(controller.names("HTTPProxy"), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn an_object_is_repaired_and_its_rejection_counts_after_a_grace_period() {
    let controller = Controller::leader(&api_with_contour()).await;
    controller.put(generated("app", "contour", HOST)).await;
    let written = controller.api.get("HTTPProxy", HTTP_PROXY);
    controller.patch("HTTPProxy", HTTP_PROXY, json!({"spec": {"routes": []}})).await;
    let repaired = controller.api.get("HTTPProxy", HTTP_PROXY);
    assert_eq!(repaired["spec"], written["spec"]);

    let generation = &repaired["metadata"]["generation"];
    let invalid = json!({"type": "Valid", "status": "False", "observedGeneration": generation, "errors": [{"message": "no way"}]});
    controller.patch("HTTPProxy", HTTP_PROXY, json!({"status": {"conditions": [invalid]}})).await;
    pass_seconds(2).await;
    controller.assert("app", "Unknown Rejected", "no way");
    pass_seconds(1).await;
    controller.assert("app", "False Rejected", "Contour rejects the HTTPProxy");
}

#[tokio::test(start_paused = true)]
async fn a_wrong_configuration_leaves_the_objects_alone_also_after_a_restart() {
    let api = api_with_contour();
    api.put(generated("app", "contour", HOST));
    let controller = Controller::leader(&api).await;
    api.take_writes();
    controller.configure("config-contour", "timeout-policy-idle", "long").await;
    controller.assert("app", "False InvalidConfiguration", "timeout-policy-idle: must be a duration");
    assert_eq!(api.take_summary(), ["status Ingress app"]);
    drop(controller);

    let mut controller = Controller::follower(&api, api.environment(), None).await;
    controller.configure("config-contour", "timeout-policy-idle", "long").await;
    controller.lead().await;
    assert_eq!(controller.names("HTTPProxy"), [HTTP_PROXY]);
}

#[tokio::test(start_paused = true)]
async fn only_the_leader_writes_and_it_removes_what_a_deleted_kingress_left() {
    let api = api_with_contour();
    api.put(generated("app", "contour", HOST));
    drop(Controller::leader(&api).await);
    api.remove("Ingress", "app");
    api.put(generated("other", "ebb", "Invalid"));
    api.take_writes();

    let mut controller = Controller::follower(&api, api.environment(), None).await;
    pass_seconds(60).await;
    assert_eq!(api.take_summary(), [""; 0]);
    controller.lead().await;
    let http_proxy = format!("delete HTTPProxy {HTTP_PROXY}");
    assert_eq!(
        BTreeSet::from_iter(api.take_summary()),
        [
            "delete CoreService ebb-gateway",
            "delete EndpointSlice ebb-gateway-ipv4",
            &http_proxy,
            "status Ingress other"
        ]
        .map(String::from)
        .into()
    );
}

#[tokio::test(start_paused = true)]
async fn the_status_names_the_gateway_of_each_class_that_serves() {
    let controller = Controller::leader(&api_with_contour()).await;
    let gateways = || {
        let status: ebb_api::ingress::IngressStatus = serde_json::from_value(controller.status("app")).unwrap();
        Vec::from_iter(status.gateways().iter().map(|gateway| format!("{} {:?}", gateway.name, gateway.role)))
    };
    let mut ingress = generated("app", "contour", HOST);
    ingress["status"] = json!({"annotations": {"ebb.dev/last-ready-class": class("kourier")}});
    controller.put(ingress).await;
    assert_eq!(gateways(), ["envoy Public", "kourier Public"]);

    controller.put(generated("app", "outside", HOST)).await;
    assert_eq!(gateways(), ["kourier Public"], "until the other controller is ready");
    let balancer = json!({"ingress": [{"domainInternal": "edge.edge-system.svc.cluster.local"}]});
    let generation = controller.api.get("Ingress", "app")["metadata"]["generation"].take();
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"observedGeneration": generation, "conditions": ready, "publicLoadBalancer": balancer});
    controller.patch("Ingress", "app", json!({"status": status})).await;
    assert_eq!(gateways(), ["edge OutsidePublic"]);

    controller.put(generated("app", "ebb", HOST)).await;
    assert_eq!(gateways(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_class_that_no_plugin_claims_is_left_alone() {
    let controller = Controller::leader(&FakeApi::new()).await;
    controller.put(generated("app", "outside", HOST)).await;
    let ready = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
    controller.patch("Ingress", "app", json!({"status": ready})).await;
    pass_seconds(60).await;
    assert_eq!(
        controller.api.take_summary(),
        ["apply EndpointSlice ebb-gateway-ipv4", "apply CoreService ebb-gateway"]
    );
    assert_eq!(controller.status("app"), ready);
}

#[tokio::test(start_paused = true)]
async fn the_old_class_serves_until_the_new_one_is_ready() {
    let api = FakeApi::new();
    api.install("networking.istio.io/v1", "VirtualService");
    let controller = Controller::leader(&api).await;
    let last_ready = || controller.status("app")["annotations"]["ebb.dev/last-ready-class"].clone();
    // Istio serves a cluster-local host through the mesh, which has no gateway to probe.
    controller.put(generated("app", "istio", "app.team")).await;
    controller.proxy_serves("app").await;
    assert_eq!((last_ready(), controller.names("VirtualService")), (json!(class("istio")), vec!["app-mesh".into()]));

    controller.patch("Ingress", "app", of_class("ebb")).await;
    controller.assert("app", "Unknown", "Waiting for every proxy");
    assert_eq!((last_ready(), controller.names("VirtualService").len()), (json!(class("istio")), 1));
    controller.proxy_serves("app").await;
    assert_eq!((last_ready(), controller.names("VirtualService").len()), (json!(class("ebb")), 0));
    assert_eq!(controller.names("CoreService"), [""; 0]);

    controller.patch("Ingress", "app", of_class("outside")).await;
    assert_eq!((last_ready(), controller.ready("app")), (json!(class("ebb")), String::new()));
    let ready = json!({"observedGeneration": 1, "conditions": [{"type": "Ready", "status": "True"}]});
    controller.patch("Ingress", "app", json!({"status": ready})).await;
    assert_eq!(controller.status("app"), ready);
}

#[tokio::test(start_paused = true)]
async fn a_plugin_is_called_again_only_when_its_input_changes() {
    let api = api_with_edge();
    // A copy under a name that no other test uses, since all tests share the sandbox that counts the calls.
    api.patch("Plugin", "edge", json!({"metadata": {"name": "counted"}}));
    api.patch("Ingress", "app", of_class("counted"));
    let controller = Controller::leader(&api).await;
    let calls =
        || controller.context.plugins.sandbox.usage().into_iter().find(|(name, _)| name == "counted").unwrap().1.calls;
    let before = calls();
    controller.patch("Ingress", "app", json!({"metadata": {"annotations": {"ebb.dev/traffic": "[{}]"}}})).await;
    controller.proxy_serves("app").await;
    assert_eq!(calls(), before);
    controller.put(generated("app", "counted", "other.example.com")).await;
    assert_eq!(calls(), before + 1);
}

#[tokio::test(start_paused = true)]
async fn output_without_a_grant_is_not_used_and_the_last_good_output_stays() {
    let controller = Controller::leader(&api_with_edge()).await;
    let hosts = || controller.api.get("EdgeRoute", "app-0")["spec"]["hosts"].clone();
    let grants = controller.api.get("Plugin", "edge")["spec"]["grants"].clone();
    assert_eq!(hosts(), json!([HOST]));

    controller.patch("Plugin", "edge", json!({"spec": {"grants": []}})).await;
    controller.put(generated("app", "edge", "second.example.com")).await;
    let message = "no grant to write EdgeRoute (example.com/v1) in the namespace team, so none of its output is used";
    controller.assert("app", "False NotGranted", message);
    assert_eq!(hosts(), json!([HOST]));

    controller.patch("Plugin", "edge", json!({"spec": {"grants": grants}})).await;
    assert_eq!(hosts(), json!(["second.example.com"]));
    controller.remove("Plugin", "edge").await;
    assert_eq!((hosts(), controller.ready("app")), (Value::Null, String::new()));
}

#[tokio::test(start_paused = true)]
async fn the_objects_of_a_plugin_that_does_not_load_after_a_restart_stay() {
    let api = api_with_edge();
    drop(Controller::leader(&api).await);
    api.remove("ConfigMap", "edge");
    let controller = Controller::leader(&api).await;
    controller.assert("app", "False PluginFailed", "`kubectl describe plugin edge` says why");
    assert_eq!(controller.names("EdgeRoute"), ["app-0"]);
}

#[tokio::test(start_paused = true)]
async fn the_proxies_serve_cluster_local_tls_unless_a_local_gateway_is_in_front() {
    let with_tls = |class_name| {
        let mut ingress = generated("app", class_name, "app.team");
        ingress["spec"]["tls"] = json!([{"hosts": ["app.team"], "secretNamespace": "team", "secretName": "local"}]);
        ingress
    };
    for class_name in ["ebb", "kourier", "istio", "contour", "gateway-api", "outside"] {
        let api = api_with_contour();
        api.install("networking.istio.io/v1", "VirtualService");
        api.put(tls_secret("local", "app.team"));
        let controller = Controller::leader(&api).await;
        controller.put(with_tls(class_name)).await;
        controller.proxy_serves("app").await;
        assert!(controller.names("Secret").iter().any(|name| name.starts_with("ebb-tls-")), "{class_name}");
        controller.assert("app", if class_name == "outside" { "" } else { "True" }, "");
        if class_name == "contour" {
            controller
                .configure("config-contour", "visibility", "ClusterLocal: {class: a, service: inner/envoy}")
                .await;
            controller.assert("app", "False LocalTLSNotSupported", "local gateway inner/envoy");
        }
        controller.put(generated("app", class_name, "app.team")).await;
        assert_eq!(controller.names("Secret").iter().find(|name| name.starts_with("ebb-tls-")), None, "{class_name}");
    }
}
