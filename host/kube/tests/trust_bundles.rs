//! A program of its own, because the bundles are shared by the whole process.

use std::sync::Arc;

use ebb_kube::{Tasks, trust_bundles};
use ebb_testing::{FakeApi, settle};
use rustls::ServerConfig;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

const LOCAL: &str = "issuer.team.svc.cluster.local";
const PUBLIC: &str = "issuer.example.com";

#[tokio::test]
async fn a_bundle_vouches_for_cluster_local_hosts_while_it_has_its_label() {
    let issued = rcgen::generate_simple_self_signed([LOCAL.into(), PUBLIC.into()]).unwrap();
    let config = ServerConfig::builder_with_provider(ebb_net::tls::provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![issued.cert.der().clone()], issued.signing_key.into()).unwrap();
    // A resumed session would not be verified again.
    config.send_tls13_tickets = 0;
    let (acceptor, listener) = (TlsAcceptor::from(Arc::new(config)), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let address = listener.local_addr().unwrap();
    let client = ebb_net::trust::client_builder().unwrap().no_proxy().resolve(LOCAL, address).resolve(PUBLIC, address);
    let client = client.build().unwrap();
    let is_trusted = async |host: &str| {
        tokio::time::pause();
        settle().await;
        tokio::time::resume();
        let handshake = async { acceptor.accept(listener.accept().await.unwrap().0).await.is_ok() };
        tokio::join!(handshake, client.get(format!("https://{host}:{}", address.port())).send()).0
    };

    let (api, mut tasks) = (FakeApi::new(), Tasks::default());
    trust_bundles::start(&api.client(), &mut tasks);
    let bundle = |namespace: &str, name: &str, label: &str| {
        let metadata = json!({"namespace": namespace, "name": name, "labels": {label: "true"}});
        let data = json!({"ca.pem": issued.cert.pem(), "notes": "no certificate"});
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    };
    api.put(bundle("team", "tenants", "networking.knative.dev/trust-bundle"));
    api.put(bundle("knative-serving", "unlabelled", "other"));
    assert!(!is_trusted(LOCAL).await);

    api.put(bundle("knative-serving", "ours", "networking.knative.dev/trust-bundle"));
    assert!(is_trusted(LOCAL).await);
    assert!(!is_trusted(PUBLIC).await);

    api.remove("ConfigMap", "ours");
    assert!(!is_trusted(LOCAL).await);
}
