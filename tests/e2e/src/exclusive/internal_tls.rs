//! Changes to ebb's certificates, and TLS on the way to pods.

use ebb_e2e_macros::e2e;
use serde_json::{Value, json};

use crate::{
    harness::{App, Test, eventually, system, text},
    protocols,
};

/// Has the controller renew one of its Secrets now.
fn renew(name: &str) {
    let secret = system::namespace().object("secret", name);
    let old = secret.get();
    secret.patch(json!({"stringData": {"renew-at": "2020-01-01T00:00:00Z"}})).run();
    secret.until("has a new key", |new| new["data"]["tls.key"] != old["data"]["tls.key"]);
}

/// Waits until the Service's one pod is another than `old`.
fn replacement(test: &Test, old: &Value) -> Value {
    eventually("the pod is replaced", || {
        let pod = test.until_service_pods("app", 1).remove(0);
        anyhow::ensure!(pod["metadata"]["uid"] != old["metadata"]["uid"], "the old pod is still there");
        Ok(pod)
    })
}

#[e2e(needs = [Exclusive, Install])]
fn no_request_fails_while_tls_to_pods_is_turned_on_and_the_certificates_change() {
    let test = Test::start();
    let client = test.deploy(&App::named("app").pods(1));
    let is_relayed = |pod: &Value| {
        let pod = test.object("pod", text(&pod["metadata"]["name"])).until_ready();
        text(&client.get("/")["connection"]).starts_with(&format!("{}:", text(&pod["status"]["podIP"])))
    };
    let plain = test.until_service_pods("app", 1).remove(0);
    assert!(!is_relayed(&plain));
    let (mut setting, proxies) = (None, system::pods_of("proxy"));
    client.under_load(|| {
        setting = Some(system::configure("config-network", "system-internal-tls", "Enabled"));
        let encrypted = replacement(&test, &plain);
        assert!(is_relayed(&encrypted));
        renew("ebb-proxy-tls");
        renew("ebb-ca");
        assert!(is_relayed(&replacement(&test, &encrypted)));
    });
    assert_eq!(system::pods_of("proxy")[0]["status"]["containerStatuses"], proxies[0]["status"]["containerStatuses"]);
    protocols::check_websocket(&client);
    protocols::check_grpc(&test.deploy(&protocols::h2c_app("grpc").scaling("initial-scale", "0")));
}
