//! What holds for every class, shown with the class `ebb`.

use ebb_api::ingress::{BACKEND, TRAFFIC};
use ebb_kube::Environment;
use ebb_testing::{FakeApi, at};
use serde_json::{Value, json};

use super::fixture::{Controller, NAMESPACE, generated, kingress, pass_seconds, rule, service, tls_secret};

const HOST: &str = "app.example.com";

fn with_tls() -> Value {
    let tls = json!([{"hosts": [HOST], "secretNamespace": NAMESPACE, "secretName": "tls"}]);
    kingress("app", "ebb", json!({"rules": [rule(HOST, BACKEND)], "tls": tls}))
}

#[tokio::test(start_paused = true)]
async fn one_that_is_served_soon_needs_one_write() {
    let controller = Controller::leader(&FakeApi::new()).await;
    controller.put(generated("app", "ebb", HOST)).await;
    pass_seconds(1).await;
    controller.proxy_serves("app").await;
    pass_seconds(600).await;
    assert_eq!(controller.api.take_summary(), ["status Ingress app"]);
    controller.assert("app", "True", "");
    let status = controller.status("app");
    assert_eq!(
        ["publicLoadBalancer", "privateLoadBalancer"].map(|field| &status[field]["ingress"][0]["domainInternal"]),
        ["ebb.knative-serving.svc.cluster.local", "ebb-internal.knative-serving.svc.cluster.local"]
    );
}

#[tokio::test(start_paused = true)]
async fn one_that_is_slow_says_what_it_waits_for() {
    let controller = Controller::leader(&FakeApi::new()).await;
    controller.put(generated("app", "ebb", HOST)).await;
    pass_seconds(2).await;
    controller.assert("app", "Unknown", "Waiting for every proxy");
    controller.remove("Pod", "proxy").await;
    controller.assert("app", "Unknown", "No proxy is ready");
}

#[tokio::test(start_paused = true)]
async fn a_restart_writes_nothing_and_a_new_spec_waits_for_the_proxy() {
    let api = FakeApi::new();
    api.put(generated("app", "ebb", HOST));
    Controller::leader(&api).await.proxy_serves("app").await;
    api.take_writes();
    let controller = Controller::leader(&api).await;
    pass_seconds(60).await;
    assert_eq!(api.take_summary(), [""; 0]);

    controller.put(generated("app", "ebb", "other.example.com")).await;
    controller.assert("app", "Unknown", "Waiting for every proxy");
    controller.proxy_serves("app").await;
    controller.assert("app", "True", "");
}

#[tokio::test(start_paused = true)]
async fn each_fault_has_its_reason() {
    let to = |backend| kingress("app", "ebb", json!({"rules": [rule(HOST, backend)]}));
    let mut generated_to_outside = to("outside");
    generated_to_outside["metadata"]["annotations"][TRAFFIC] = "[]".into();
    let mut wrong_key = tls_secret("tls", HOST);
    wrong_key["data"]["tls.key"] = tls_secret("tls", HOST)["data"]["tls.key"].take();
    let other_port = service(NAMESPACE, "web", json!({"clusterIP": "10.1.0.1", "ports": [{"port": 81}]}));
    let outside = service(NAMESPACE, "outside", json!({"externalName": "example.org"}));
    for (ingress, other, state, message) in [
        (generated("app", "ebb", "Upper.example.com"), None, "False InvalidSpec", "spec.rules[0].hosts[0]"),
        (to("web"), None, "False BackendMissing", "The Service team/web does not exist."),
        (to("web"), Some(other_port), "False BackendMissing", "The Service team/web has no port 80."),
        (generated_to_outside, Some(outside), "False BackendForbidden", "is an ExternalName"),
        (with_tls(), None, "False CertificateMissing", "There is no Secret team/tls"),
        (with_tls(), Some(wrong_key), "False CertificateInvalid", "is not the certificate's key"),
    ] {
        let api = FakeApi::new();
        [ingress].into_iter().chain(other).for_each(|object| drop(api.put(object)));
        Controller::leader(&api).await.assert("app", state, message);
        assert_eq!(api.take_summary(), ["status Ingress app"], "{state}");
    }
}

#[tokio::test(start_paused = true)]
async fn tls_needs_a_port() {
    let api = FakeApi::new();
    api.put(with_tls());
    let mut controller = Controller::follower(&api, Environment { https_port: None, ..api.environment() }, None).await;
    controller.lead().await;
    controller.assert("app", "False NoTLSPort", "--tls-port");
}

#[tokio::test(start_paused = true)]
async fn the_proxies_are_told_where_a_plain_service_is() {
    for (spec, expected) in [
        (
            json!({"clusterIP": "10.1.0.1", "ports": [{"port": 80}]}),
            json!({"host": "10.1.0.1", "port": 80, "h2c": false}),
        ),
        (
            json!({"clusterIP": "10.1.0.1", "ports": [{"port": 80, "name": "grpc-api"}]}),
            json!({"host": "10.1.0.1", "port": 80, "h2c": true}),
        ),
        (
            json!({"clusterIP": "None", "ports": [{"port": 80}]}),
            json!({"host": "", "port": 80, "h2c": false, "pods": []}),
        ),
        (json!({"externalName": "example.org"}), json!({"host": "example.org", "port": 80, "h2c": false})),
    ] {
        let controller = Controller::leader(&FakeApi::new()).await;
        controller.put(kingress("app", "ebb", json!({"rules": [rule(HOST, "web")]}))).await;
        controller.put(service(NAMESPACE, "web", spec)).await;
        let status = controller.status("app");
        let upstreams: Value =
            serde_json::from_str(status["annotations"]["ebb.dev/upstreams"].as_str().unwrap()).unwrap();
        assert_eq!(Vec::from_iter(upstreams.as_object().unwrap().values()), [&expected]);
        controller.assert("app", "Unknown", "");
        controller.proxy_serves("app").await;
        controller.assert("app", "True", "");
    }
}

#[tokio::test(start_paused = true)]
async fn the_oldest_owns_a_host_until_it_is_deleted() {
    let controller = Controller::leader(&FakeApi::new()).await;
    for (second, name) in [(0, "older"), (1, "a-younger")] {
        controller.api.set_time(at(second));
        controller.put(generated(name, "ebb", HOST)).await;
        controller.proxy_serves(name).await;
    }
    controller.assert("older", "True", "");
    controller.assert("a-younger", "False DomainConflict", "already belongs to team/older");
    controller.remove("Ingress", "older").await;
    controller.assert("a-younger", "True", "");
}

#[tokio::test(start_paused = true)]
async fn a_certificate_is_copied_for_the_proxies_renewed_and_removed() {
    let controller = Controller::leader(&FakeApi::new()).await;
    let copies = || {
        let secrets = controller.api.all("Secret").into_iter();
        Vec::from_iter(
            secrets
                .filter(|secret| secret["metadata"]["namespace"] == "knative-serving")
                .map(|copy| copy["data"].clone()),
        )
    };
    controller.put(with_tls()).await;
    for secret in [tls_secret("tls", HOST), tls_secret("tls", HOST)] {
        controller.put(secret.clone()).await;
        assert_eq!(copies(), [secret["data"].clone()]);
    }
    controller.remove("Ingress", "app").await;
    assert_eq!(controller.names("Secret"), ["tls"]);
}

#[tokio::test(start_paused = true)]
async fn an_error_shows_only_if_it_lasts_and_goes_when_it_ends() {
    let controller = Controller::leader(&FakeApi::new()).await;
    controller.api.refuse("apply Secret", 500, "etcd is down");
    controller.put(tls_secret("tls", HOST)).await;
    controller.put(with_tls()).await;
    controller.proxy_serves("app").await;
    pass_seconds(4).await;
    assert_eq!(controller.status("app"), Value::Null);
    pass_seconds(30).await;
    controller.assert("app", "False ReconcileFailed", "etcd is down");
    controller.api.stop_refusing();
    pass_seconds(30).await;
    controller.assert("app", "True", "");
}
