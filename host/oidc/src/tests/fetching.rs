//! Where keys come from. The providers listen on loopback, and the API server is a router in the process.

use std::sync::Arc;

use axum::{Json, Router, http::StatusCode, response::Redirect, routing::get};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch};
use tokio_rustls::TlsAcceptor;

use super::{AUDIENCE, ISSUER, Signer};
use crate::{Verifier, discovery::Discovery};

const DISCOVERY: &str = "/.well-known/openid-configuration";
const JWKS: &str = "/openid/v1/jwks";

fn provider(issuer: &str, keys_at: &str, signer: &Signer) -> Router {
    let document = Json(json!({"issuer": issuer, "jwks_uri": format!("{keys_at}{JWKS}")}));
    Router::new().route(DISCOVERY, get(document)).route(JWKS, get(Json(json!({"keys": [signer.jwk()]}))))
}

/// Returns the server's URL, which `router` is also given.
async fn serve(ip: &str, router: impl FnOnce(&str) -> Router) -> String {
    let listener = TcpListener::bind((ip, 0)).await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router(&url)).into_future());
    url
}

fn verifier(api: Router, allowed: &[&str], root: Option<reqwest::Certificate>) -> Verifier {
    ebb_net::tls::provider();
    let allowed = watch::channel(allowed.iter().map(|network| network.parse().unwrap()).collect()).1;
    let builder = Arc::new(move || Ok(ebb_net::client::builder()?.no_proxy().tls_certs_merge(root.clone())));
    Verifier::with_discovery(kube::Client::new(api, "default"), Discovery { allowed, builder })
}

async fn check(verifier: &Verifier, signer: &Signer, issuer: &str) -> Result<String, String> {
    let claims = verifier.verify(&signer.token(issuer), issuer, AUDIENCE).await;
    claims.map(|claims| claims.subject).map_err(|error| error.to_string())
}

#[tokio::test]
async fn a_provider_needs_a_trusted_certificate() {
    let (signer, listener) = (Signer::new("a"), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let issuer = format!("https://{}/", listener.local_addr().unwrap());
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let tls = ServerConfig::builder_with_provider(ebb_net::tls::provider()).with_safe_default_protocol_versions();
    let tls = tls.unwrap().with_no_client_auth();
    let tls = TlsAcceptor::from(Arc::new(tls.with_single_cert(vec![identity.cert.der().clone()], key.into()).unwrap()));
    let service = TowerToHyperService::new(provider(&issuer, issuer.trim_end_matches('/'), &signer));
    tokio::spawn(async move {
        loop {
            if let Ok(stream) = tls.accept(ebb_net::accept(&listener).await.0).await {
                let server = ebb_net::http::server(TokioExecutor::new());
                tokio::spawn(server.serve_connection(TokioIo::new(stream), service.clone()).into_owned());
            }
        }
    });

    let root = reqwest::Certificate::from_der(identity.cert.der()).unwrap();
    let trusting = verifier(Router::new(), &["127.0.0.1/32"], Some(root));
    assert_eq!(check(&trusting, &signer, &issuer).await.as_deref(), Ok("alice"));
    let error = check(&verifier(Router::new(), &["127.0.0.1/32"], None), &signer, &issuer).await.unwrap_err();
    assert!(error.contains("its certificate is not trusted"), "{error}");
}

#[tokio::test]
async fn the_issuer_its_redirects_and_its_key_set_must_be_at_allowed_addresses() {
    let signer = Signer::new("a");
    let direct = serve("127.0.0.2", |url| provider(url, url, &signer)).await;
    let pointing = serve("127.0.0.1", |url| provider(url, &direct, &signer)).await;
    let redirecting = serve("127.0.0.1", |url| {
        let redirect = get(Redirect::to(&format!("{direct}{JWKS}")));
        provider(url, &format!("{url}/moved"), &signer).route(&format!("/moved{JWKS}"), redirect)
    })
    .await;
    let [narrow, wide] = ["127.0.0.1/32", "127.0.0.0/8"].map(|allowed| verifier(Router::new(), &[allowed], None));
    for issuer in [&direct, &pointing, &redirecting] {
        assert_eq!(check(&wide, &signer, issuer).await.as_deref(), Ok("alice"));
        let error = check(&narrow, &signer, issuer).await.unwrap_err();
        assert!(error.contains("127.0.0.2 is a loopback address; an operator can add it"), "{error}");
    }
}

#[tokio::test]
async fn failures_name_the_cause_and_quote_no_answer() {
    let (signer, verifier) = (Signer::new("a"), verifier(Router::new(), &["127.0.0.1/32"], None));
    for (status, body, cause) in [
        (StatusCode::BAD_GATEWAY, "secret".into(), "answered with 502 Bad Gateway"),
        (StatusCode::OK, r#""secret""#.into(), "the discovery document is malformed"),
        (StatusCode::OK, json!({"issuer": "secret", "jwks_uri": "secret"}).to_string(), "names another issuer"),
        (StatusCode::OK, "secret".repeat(1 << 18), "over 1 MiB"),
    ] {
        let issuer = serve("127.0.0.1", |_| Router::new().route(DISCOVERY, get((status, body)))).await;
        let error = check(&verifier, &signer, &issuer).await.unwrap_err();
        assert!(error.contains(cause) && !error.contains("secret"), "{error}");
    }
}

#[tokio::test]
async fn the_clusters_keys_come_from_the_api_server_and_count_only_for_its_issuer() {
    let (cluster, outside) = (Signer::new("a"), Signer::new("b"));
    let other = serve("127.0.0.1", |url| provider(url, url, &outside)).await;
    let own = serve("127.0.0.1", |_| Router::new()).await;
    let verifier = verifier(provider(&own, &own, &cluster), &["127.0.0.1/32"], None);
    assert_eq!(check(&verifier, &cluster, &own).await.as_deref(), Ok("alice"));
    assert!(check(&verifier, &outside, &own).await.is_err());
    assert_eq!(check(&verifier, &outside, &other).await.as_deref(), Ok("alice"));
    assert!(check(&verifier, &cluster, &other).await.is_err());
}

#[tokio::test]
async fn a_provider_works_while_the_api_server_refuses() {
    let signer = Signer::new("a");
    let verifier = verifier(Router::new().fallback(StatusCode::FORBIDDEN), &["127.0.0.1/32"], None);
    let issuer = serve("127.0.0.1", |url| provider(url, url, &signer)).await;
    assert_eq!(check(&verifier, &signer, &issuer).await.as_deref(), Ok("alice"));
    let error = check(&verifier, &signer, &serve("127.0.0.1", |_| Router::new()).await).await.unwrap_err();
    assert!(error.contains("The API server did not say") && error.ends_with("403 Forbidden"), "{error}");
}

#[tokio::test]
async fn keys_outlive_the_runtime_that_first_asked_for_them() {
    let signer = Arc::new(Signer::new("a"));
    let verifier = verifier(provider(ISSUER, ISSUER, &signer), &[], None);
    for _ in 0..2 {
        let (verifier, signer) = (verifier.clone(), signer.clone());
        let on_own_runtime = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            runtime.block_on(check(&verifier, &signer, ISSUER))
        };
        assert_eq!(tokio::task::spawn_blocking(on_own_runtime).await.unwrap().as_deref(), Ok("alice"));
    }
}
