//! A KIngress that is written by hand, against plain Services.

use std::collections::HashSet;

use ebb_e2e_macros::e2e;
use http::StatusCode;
use serde_json::json;

use super::{kingress, split};
use crate::harness::{Certificate, HttpClient, Test, condition, environment, eventually, text};

fn start_backend(test: &Test, name: &str) {
    let metadata = json!({"name": name, "labels": {"backend": name}});
    let probe = json!({"tcpSocket": {"port": 8080}, "periodSeconds": 1});
    let container = json!({"name": "app", "image": environment::pinned_app_image(), "readinessProbe": probe});
    test.apply(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}));
    let spec = json!({"selector": {"backend": name}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]});
    test.apply(json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": spec}));
    test.object("pod", name).until_ready();
}

fn check_whole_spec(class: &str, plain: &str, secure: &str) {
    let test = Test::start();
    ["one", "two"].iter().for_each(|name| start_backend(&test, name));
    let [open, locked] =
        ["open", "locked"].map(|name| HttpClient::at(&format!("{name}.{}.example.org", test.name)).through(plain));
    let certificate = Certificate::store(&test, "tls", &locked.host);
    let mut marked = split(&test, "two", 100);
    marked["appendHeaders"] = json!({"x-split": "100%"});
    let paths = json!([
        {"headers": {"x-tag": {"exact": "yes"}}, "appendHeaders": {"x-path": "set"}, "splits": [marked]},
        {"path": "/moved", "rewriteHost": "elsewhere.test", "splits": [split(&test, "one", 100)]},
        {"splits": [split(&test, "one", 50), split(&test, "two", 50), split(&test, "absent", 0)]},
    ]);
    let rule = |host: &str, visibility| json!({"hosts": [host], "visibility": visibility, "http": {"paths": paths}});
    let local = format!("local.{}", test.name);
    test.apply(kingress(
        "open",
        class,
        json!({"rules": [rule(&open.host, "ExternalIP"), rule(&local, "ClusterLocal")]}),
    ));
    let tls = json!([{"hosts": [locked.host], "secretNamespace": test.name, "secretName": "tls"}]);
    let spec = json!({"rules": [rule(&locked.host, "ExternalIP")], "tls": tls, "httpOption": "Redirected"});
    test.apply(kingress("locked", class, spec));
    ["open", "locked"].iter().for_each(|name| drop(test.object("kingress", name).until_ready()));

    let tagged = eventually("it answers", || {
        open.try_report(open.request("/moved").header("x-tag", "yes").header("x-path", "forged"))
    });
    assert_eq!(
        json!([tagged["pod"], tagged["headers"]["x-path"], tagged["headers"]["x-split"]]),
        json!(["two", "set", "100%"])
    );
    assert_eq!(eventually("it answers", || open.try_get("/moved/on"))["headers"]["host"], "elsewhere.test");
    let pods: HashSet<_> = (0..40).map(|_| text(&open.get("/")["pod"]).to_owned()).collect();
    assert_eq!(pods, ["one".into(), "two".into()].into());
    assert_eq!(HttpClient::at(&local).through(plain).status("/"), StatusCode::NOT_FOUND);

    assert_eq!(locked.status("/"), StatusCode::MOVED_PERMANENTLY);
    certificate.try_get(&locked.through(secure)).expect("an answer over TLS");
    let renewed = Certificate::store(&test, "tls", &locked.host);
    eventually("the new certificate is served", || renewed.try_get(&locked.through(secure)));

    // A younger KIngress takes no host, and spoils nothing for the older.
    test.apply(kingress("younger", class, json!({"rules": [rule(&open.host, "ExternalIP")]})));
    assert_eq!(
        condition(&test.object("kingress", "younger").until_condition("Ready", "False"), "Ready")["reason"],
        "DomainConflict"
    );
    open.get("/");
    test.kubectl("delete kingress --all").run();
    open.until_status(StatusCode::NOT_FOUND);
}

#[e2e(needs = [Kubelet])]
fn the_proxy_handles_the_whole_spec() {
    check_whole_spec("ebb", "CLUSTER_GATEWAY", "CLUSTER_GATEWAY_TLS");
}

#[e2e(needs = [Gateways, Kubelet])]
fn kourier_handles_the_whole_spec() {
    check_whole_spec("kourier", "KOURIER", "KOURIER_TLS");
}

#[e2e(needs = [Gateways])]
fn what_a_gateway_would_reject_is_refused_at_apply() {
    let test = Test::start();
    let path = json!({"appendHeaders": {"a b": "x", "c": "one\ntwo"}, "splits": [split(&test, "a", 60), split(&test, "b", 60)]});
    let rule = json!({"hosts": ["app.other"], "visibility": "ClusterLocal", "http": {"paths": [path]}});
    let refusal = test.kubectl("apply").manifest(kingress("bad", "kourier", json!({"rules": [rule]}))).refusal();
    for part in ["hosts[0]", "appendHeaders[a b]", "appendHeaders[c]", "add up to 120"] {
        assert!(refusal.contains(part), "{part} in {refusal}");
    }
}
