//! The client against a registry on loopback. The cluster tests cover a real one, with TLS and a password.

mod addresses;
mod entrypoints;
mod logging_in;
mod pull_secrets;
mod resolving;
mod retries;
mod signatures;

use axum::{
    Router,
    extract::{Path, RawQuery},
    http::{HeaderMap, StatusCode},
    response::IntoResponse,
    routing::get,
};
use k8s_openapi::api::core::v1::Secret;
use oci_spec::distribution::Reference;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::*;

/// Of `{}`.
const DIGEST: &str = "sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a";

fn keyring(auths: Value) -> Keyring {
    let file = k8s_openapi::ByteString(json!({"auths": auths, "credsStore": "never-run"}).to_string().into());
    let mut keyring = Keyring::default();
    keyring
        .add("login", Some(&Secret { data: Some([(".dockerconfigjson".into(), file)].into()), ..Secret::default() }));
    keyring
}

/// Returns its `HOST:PORT`.
async fn serve(router: Router) -> String {
    ebb_net::tls::provider();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, router).into_future());
    host
}

async fn registry() -> String {
    ebb_net::tls::provider();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let host = listener.local_addr().unwrap().to_string();
    let challenge = format!(r#"Bearer realm="http://{host}/token",service="test""#);
    let is = |headers: &HeaderMap, expected| headers.get("authorization").is_some_and(|value| value == expected);
    let manifest = move |Path(name): Path<String>, headers: HeaderMap| async move {
        match name.as_str() {
            "private" if !is(&headers, "Bearer granted") => {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response()
            }
            "private" | "public" => [("docker-content-digest", DIGEST)].into_response(),
            "wasm" | "tampered" | "container" => {
                let media_type = if name == "container" { "application/gzip" } else { "application/wasm" };
                json!({"layers": [{"mediaType": media_type, "size": 2, "digest": DIGEST}]}).to_string().into_response()
            }
            "terse" => "{}".into_response(),
            "huge" => vec![0; 5 << 20].into_response(),
            "garbled" => [("docker-content-digest", "sha256:short")].into_response(),
            "broken" => (StatusCode::INTERNAL_SERVER_ERROR, "internal details").into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    };
    let token = move |RawQuery(query): RawQuery, headers: HeaderMap| async move {
        let is_right =
            is(&headers, "Basic bWU6c2VjcmV0") && query.unwrap() == "service=test&scope=repository%3Aprivate%3Apull";
        if is_right { Ok(r#"{"token": "granted"}"#) } else { Err(StatusCode::UNAUTHORIZED) }
    };
    let router = Router::new().route("/v2/{name}/manifests/v1", get(manifest)).route("/token", get(token));
    let blob = async |Path(name): Path<String>| if name == "wasm" { "{}" } else { "[]" };
    let router = router.route(&format!("/v2/{{name}}/blobs/{DIGEST}"), get(blob));
    tokio::spawn(axum::serve(listener, router).into_future());
    host
}

async fn digest(host: &str, name: &str, keyring: &Keyring) -> Result<String, String> {
    let image: Reference = format!("{host}/{name}:v1").parse().unwrap();
    Registries::unrestricted().digest(&image, &keyring.logins(&image)).await.map_err(|error| format!("{error:#}"))
}

#[tokio::test]
async fn tags_resolve_with_a_token_and_without_a_digest_header() {
    let host = registry().await;
    let wrong = json!({"username": "me", "password": "old"});
    let keyring = keyring(json!({format!("{host}/private"): wrong, &host: {"auth": "bWU6c2VjcmV0"}}));
    for name in ["public", "private", "terse"] {
        assert_eq!(digest(&host, name, &keyring).await.as_deref(), Ok(DIGEST), "{name}");
    }
}

#[tokio::test]
async fn failures_say_what_to_fix_and_quote_no_answer() {
    let (host, mut keyring) = (registry().await, Keyring::default());
    keyring.add("typo", None);
    for (name, ending) in [
        ("absent", "check the name and the tag, or push it"),
        ("private", "or to the service account; the pull secret \"typo\" does not exist"),
        ("huge", "over 4 MiB"),
        ("garbled", "malformed digest"),
        ("broken", "500 Internal Server Error"),
    ] {
        let error = digest(&host, name, &keyring).await.unwrap_err();
        assert!(error.ends_with(ending), "{name}: {error}");
    }
}

#[tokio::test]
async fn a_component_is_pulled_only_if_it_is_one_and_matches_its_digest() {
    let host = registry().await;
    let pull = async |name| {
        let image: Reference = format!("{host}/{name}:v1").parse().unwrap();
        Registries::unrestricted().component(&image, &Keyring::default().logins(&image)).await
    };
    assert_eq!(pull("wasm").await.unwrap(), b"{}");
    assert_eq!(pull("tampered").await.unwrap_err().to_string(), "the component does not match its digest");
    assert!(pull("container").await.unwrap_err().to_string().starts_with("it is not a Wasm artifact"));
}

#[test]
fn only_local_registries_get_plain_http() {
    for (host, is_local) in [
        ("127.0.0.1:5000", true),
        ("[::1]", true),
        ("localhost", true),
        ("hub.local:80", true),
        ("10.0.0.1", false),
        ("local.example.com", false),
    ] {
        assert_eq!(transport::is_local(&format!("https://{host}").parse().unwrap()), is_local, "{host}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_login_goes_only_to_the_registry_that_it_names(
        scheme in "(https://)?",
        pattern in vec(r"a|ab|\*|a\*|é", 1..3),
        path in "(/|/v2/|/team|/other|/é)?",
        labels in vec("a|ab|b", 1..3),
    ) {
        let key = format!("{scheme}{}.io{path}", pattern.join("."));
        let image: Reference = format!("{}.io/team/app:v1", labels.join(".")).parse().unwrap();
        let fits = |(pattern, label): (&String, &String)| match pattern.strip_suffix('*') {
            Some(start) => label.starts_with(start),
            None => pattern == label,
        };
        let is_host = pattern.len() == labels.len() && pattern.iter().zip(&labels).all(fits);
        let is_named = is_host && !matches!(path.as_str(), "/other" | "/é");
        let logins = keyring(json!({key: {"username": "me", "password": "secret"}})).logins(&image);
        prop_assert_eq!(logins.matching.len(), usize::from(is_named));
    }
}
