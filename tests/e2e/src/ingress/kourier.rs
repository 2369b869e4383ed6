//! Services behind Kourier's Envoy.

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use super::{CLASS, app_of, class};
use crate::{
    harness::{App, Test, eventually, system, text},
    protocols,
};

#[e2e(needs = [Gateways])]
fn a_request_wakes_a_service_and_keeps_its_client() {
    let test = Test::start();
    let direct = test.deploy(&app_of("kourier").scaling("initial-scale", "0"));
    test.until_service_pods("app", 0);
    let client = direct.through("KOURIER");
    let forged = client.request("/").header("x-forwarded-for", "6.6.6.6").header("x-forwarded-proto", "https");
    let headers = &client.try_report(forged).unwrap()["headers"];
    assert_eq!(headers["x-forwarded-proto"], "http");
    let without_gateway = test.deploy(&App::named("plain")).get("/");
    assert_eq!(headers["x-forwarded-for"], without_gateway["headers"]["x-forwarded-for"]);

    assert_eq!(direct.status("/"), StatusCode::NOT_FOUND);
    protocols::check_websocket(&client);
    let many =
        (0..1000).fold(client.request("/links"), |request, number| request.header(format!("x-{number:080}"), "a"));
    assert_eq!(client.fetch(many).unwrap(), (StatusCode::OK, String::new()));
    // A call by the cluster-local name passes no gateway, and has the pod's own address.
    let local = eventually("the name resolves", || client.try_get(&format!("/fetch/app.{}/", test.name)));
    assert_ne!(text(&local["headers"]["x-forwarded-for"]), headers["x-forwarded-for"]);
}

#[e2e(needs = [Gateways])]
fn a_rollout_to_grpc_changes_nothing_that_the_gateway_reads() {
    let test = Test::start();
    let client = test.deploy(&app_of("kourier")).through("KOURIER");
    let before = test.object("kingress", "app").get();
    client.under_load(|| {
        drop(test.deploy(&protocols::h2c_app("app").service_annotation(CLASS, &class("kourier")).pods(1)))
    });
    protocols::check_grpc(&client);
    let after = test.object("kingress", "app").get();
    assert_eq!([&after["spec"], &after["status"]], [&before["spec"], &before["status"]]);
}

#[e2e(needs = [Gateways])]
fn the_old_class_serves_until_the_new_one_is_ready() {
    let test = Test::start();
    let direct = test.deploy(&App::named("app"));
    let (service, client) = (test.object("ksvc", "app"), direct.through("KOURIER"));
    let choose =
        |name: &str| service.kubectl("annotate --overwrite").argument(format!("{CLASS}={}", class(name))).run();
    let until_never_ready = || service.until("fails", |it| crate::harness::condition(it, "Ready")["status"] == "False");
    direct.under_load(|| drop((choose("gateway-api"), until_never_ready())));

    choose("kourier");
    service.until_ready();
    direct.until_status(StatusCode::NOT_FOUND);
    client.under_load(|| drop((choose("gateway-api"), until_never_ready())));

    choose("ebb");
    service.until_ready();
    direct.get("/");
    client.until_status(StatusCode::NOT_FOUND);
    test.object("service", "ebb-gateway").until_gone();
}

#[e2e(needs = [Gateways, Install])]
fn an_envoy_with_a_tenants_certificate_gets_nothing() {
    let test = Test::start();
    test.deploy(&App::named("app"));
    let mut pod = system::namespace().object("deployment", "kourier-gateway").get()["spec"]["template"]["spec"].take();
    let secrets = test.kubectl("get secrets --selector=ebb.dev/helper-secret").json();
    pod["volumes"][2]["secret"]["secretName"] = secrets["items"][0]["metadata"]["name"].clone();
    pod["containers"][0]["lifecycle"].take();
    // Envoy warns of a failed stream only once that has lasted.
    pod["containers"][0]["args"]
        .as_array_mut()
        .expect("arguments")
        .extend([json!("--component-log-level"), json!("config:debug")]);
    for name in ["kourier-bootstrap", "kourier-sds"] {
        let data = system::namespace().object("configmap", name).get()["data"].take();
        test.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}));
    }
    test.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "envoy"}, "spec": pod}));
    let log = eventually("the xDS server hangs up", || {
        let log = test.kubectl("logs envoy").try_run()?;
        anyhow::ensure!(log.contains("connection termination") || log.contains("Connection reset"), "{log}");
        Ok(log)
    });
    assert!(!log.contains("Received gRPC message"), "{log}");
}
