//! The sync loop against an in-memory API.

use ebb_api::keys;
use ebb_testing::{FakeApi, settle};
use serde_json::json;

use super::*;

#[tokio::test(start_paused = true)]
async fn backend_follows_its_revision_and_the_readiness_of_its_pod() {
    let (api, proxy, synced) = (FakeApi::new(), Arc::new(Proxy::default()), CancellationToken::new());
    let (metadata, spec) = (json!({"namespace": "team", "name": "app"}), json!({"containers": []}));
    let revision = api
        .put(json!({"apiVersion": "serving.knative.dev/v1", "kind": "Revision", "metadata": metadata, "spec": spec}));
    let labels = json!({keys::REVISION: "app", keys::REVISION_UID: revision["metadata"]["uid"]});
    let metadata = json!({"namespace": "team", "name": "app", "labels": labels});
    let status = |ready: &str| json!({"podIP": "127.0.0.1", "conditions": [{"type": "Ready", "status": ready}]});
    api.put(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": status("True")}));

    let mut tasks = Tasks::default();
    start(&api.client(), proxy.clone(), "proxy".into(), Discovery::Pods { peer_port: 1 }, synced.clone(), &mut tasks);
    tasks.supervise(synced.cancelled()).await.unwrap();
    let has_instances = || proxy.backend_named("team/app").map(|backend| backend.has_instances());
    assert_eq!(has_instances(), Some(true));

    api.patch("Pod", "app", json!({"status": status("False")}));
    settle().await;
    assert_eq!(has_instances(), Some(false));

    api.remove("Revision", "app");
    settle().await;
    assert_eq!(has_instances(), None);
}

#[tokio::test(start_paused = true)]
async fn network_config_is_read_before_serving_and_keeps_its_last_good_values() {
    let (api, proxy, synced) = (FakeApi::new(), Arc::new(Proxy::default()), CancellationToken::new());
    let metadata = json!({"namespace": "knative-serving", "name": "config-network"});
    let data = |domain: &str| json!({"wildcard-dns": domain});
    api.put(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data("sslip.io")}));

    let mut tasks = Tasks::default();
    start(&api.client(), proxy.clone(), "proxy".into(), Discovery::Pods { peer_port: 1 }, synced.clone(), &mut tasks);
    tasks.supervise(synced.cancelled()).await.unwrap();
    assert_eq!(proxy.network.borrow().wildcard_dns.as_deref(), Some("sslip.io"));

    for written in ["nip.io", "not a domain"] {
        api.patch("ConfigMap", "config-network", json!({"data": data(written)}));
        settle().await;
        assert_eq!(proxy.network.borrow().wildcard_dns.as_deref(), Some("nip.io"));
    }
}
