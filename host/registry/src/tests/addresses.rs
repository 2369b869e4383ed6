//! Where a lookup may connect, and when it may do without TLS. Every address is that of a listener of the test's.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    Router,
    http::{StatusCode, Uri},
    response::Redirect,
    routing::get,
};
use ebb_api::config::Config;
use ebb_net::client::Guard;
use futures::{FutureExt, future::BoxFuture};
use oci_spec::distribution::Reference;
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio::{io::AsyncWriteExt, net::TcpListener};
use tokio_rustls::TlsAcceptor;

use super::{DIGEST, keyring, registry};
use crate::{Interfaces, LocalImages, Registries, Resolver};

const REFUSAL: &str = "127.0.0.1 is a loopback address; an operator can add it to allowed-lookup-addresses";

struct NoImages;

impl LocalImages for NoImages {
    fn resolve<'a>(&'a self, _: &'a str, _: bool) -> BoxFuture<'a, anyhow::Result<Option<String>>> {
        async { Ok(None) }.boxed()
    }
}

#[tokio::test]
async fn a_revisions_registry_may_be_on_loopback_only_while_allowed_or_on_the_users_own_machine() {
    let (host, client) = (registry().await, ebb_testing::FakeApi::new().client());
    let (cluster, own_machine) = (Resolver::new(client.clone(), None), Resolver::new(client, Some(Arc::new(NoImages))));
    let (plain, mut allowing) = (Config::default(), Config::default());
    allowing.network.allowed_lookup_addresses = vec!["127.0.0.1/32".parse().unwrap()];
    for (name, runtime) in [("public", None), ("wasm", Some("wasm"))] {
        let spec =
            json!({"runtimeClassName": runtime, "containers": [{"name": "app", "image": format!("{host}/{name}:v1")}]});
        let revision = json!({"metadata": {"namespace": "default", "name": "app"}, "spec": spec});
        let revision = serde_json::from_value(revision).unwrap();
        cluster.resolve(&revision, &allowing, true).await.unwrap();
        let error = format!("{:#}", cluster.resolve(&revision, &plain, true).await.err().unwrap());
        assert!(error.contains(REFUSAL), "{error}");
        own_machine.resolve(&revision, &plain, false).await.unwrap();
    }
}

#[tokio::test]
async fn a_registry_cannot_send_ebb_on_to_a_refused_address() {
    let (inner, listener) = (registry().await, TcpListener::bind("127.0.0.2:0").await.unwrap());
    let host = listener.local_addr().unwrap();
    let challenge = [("www-authenticate", format!(r#"Bearer realm="http://{inner}/token",service="test""#))];
    let layer = json!({"layers": [{"mediaType": "application/wasm", "size": 2, "digest": DIGEST}]}).to_string();
    let router = Router::new()
        .route("/v2/private/manifests/v1", get((StatusCode::UNAUTHORIZED, challenge)))
        .route("/v2/wasm/manifests/v1", get(layer))
        .fallback(async move |uri: Uri| Redirect::temporary(&format!("http://{inner}{uri}")));
    tokio::spawn(axum::serve(listener, router).into_future());

    // The token service, the manifest and the blob are each elsewhere. The outcome shows that they were reached.
    for (name, outcome) in [("private", "access is denied"), ("container", "it is not a Wasm artifact"), ("wasm", "{}")]
    {
        let image: Reference = format!("{host}/{name}:v1").parse().unwrap();
        for (allowed, expected) in [("127.0.0.0/8", outcome), ("127.0.0.2/32", REFUSAL)] {
            let registries = Registries::guarded(Guard { allowed: vec![allowed.parse().unwrap()], ..Guard::default() });
            let pulled = registries.component(&image, &keyring(json!({})).logins(&image)).await;
            let text = pulled.map_or_else(|error| format!("{error:#}"), |bytes| String::from_utf8(bytes).unwrap());
            assert!(text.contains(expected), "{name} with {allowed}: {text}");
        }
    }
}

#[tokio::test]
async fn a_bad_certificate_is_not_followed_by_plain_http() {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let tls = ServerConfig::builder_with_provider(ebb_net::tls::provider()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth().with_single_cert(vec![identity.cert.der().clone()], key.into());
    let (tls, listener) = (TlsAcceptor::from(Arc::new(tls.unwrap())), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let (host, plain_requests) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counted = plain_requests.clone();
    // It speaks both on one port, and asks for the login in plain HTTP.
    tokio::spawn(async move {
        loop {
            let (mut stream, mut first) = (ebb_net::accept(&listener).await.0, [0]);
            stream.peek(&mut first).await.unwrap();
            if first[0].is_ascii_uppercase() {
                counted.fetch_add(1, Ordering::SeqCst);
                let _ = stream.write_all(b"HTTP/1.0 401 No\r\nwww-authenticate: Basic\r\n\r\n").await;
            } else {
                let _ = tls.accept(stream).await;
            }
        }
    });

    let image: Reference = format!("{host}/app:v1").parse().unwrap();
    let logins = keyring(json!({host.to_string(): {"username": "me", "password": "secret"}})).logins(&image);
    let registries = Registries::unrestricted();
    let pulled = registries.digest(&image, &logins).await;
    let pushed = registries.push(&image, logins.matching.first(), Vec::new(), &Interfaces::default()).await;
    assert_eq!(plain_requests.load(Ordering::SeqCst), 0);
    for error in [pulled, pushed].map(Result::unwrap_err) {
        assert!(error.to_string().contains("certificate"), "{error}");
    }
}
