//! Challenges from a host that a redirect leads to, identity tokens, and several logins.

use std::collections::HashMap;

use axum::{
    Router,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
    routing::{any, get},
};
use oci_spec::distribution::Reference;
use serde_json::json;

use super::{DIGEST, digest, keyring, serve};
use crate::{Interfaces, Login, Registries};

/// `me:secret`.
const BASIC: &str = "Basic bWU6c2VjcmV0";

fn authorization(headers: &HeaderMap) -> &str {
    headers.get("authorization").map_or("", |value| value.to_str().unwrap())
}

/// Has the repository `real/app`, whose tag `public` needs a token but no login. It fails a test that gives it a
/// password or a token that is not its own.
async fn token_registry() -> String {
    let token = async |method: Method, uri: Uri, headers: HeaderMap, body: String| {
        let form = if method == Method::POST { &body } else { uri.query().unwrap() };
        let form: HashMap<String, String> = form_urlencoded::parse(form.as_bytes()).into_owned().collect();
        let field = |name| form.get(name).map_or("", String::as_str);
        let access = match (authorization(&headers), field("grant_type"), field("refresh_token")) {
            _ if field("service") != "real" || !field("scope").starts_with("repository:real/app:") => "none",
            (BASIC, "", _) => "full",
            ("", "refresh_token", "a+b=") if !field("client_id").is_empty() && field("scope").ends_with("push") => {
                "full"
            }
            ("", "", _) => "public",
            ("", ..) => return StatusCode::UNAUTHORIZED.into_response(),
            _ => return StatusCode::NOT_IMPLEMENTED.into_response(),
        };
        json!({"token": "", "access_token": access}).to_string().into_response()
    };
    let repository = async |method: Method, uri: Uri, headers: HeaderMap| -> Response {
        let is_allowed = match authorization(&headers) {
            "Bearer public" => uri.path().ends_with("/public"),
            "Bearer full" => true,
            "Bearer none" | "" => false,
            _ => return StatusCode::NOT_IMPLEMENTED.into_response(),
        };
        let realm = format!("http://{}/token", headers["host"].to_str().unwrap());
        let challenge = format!(r#"Bearer realm="{realm}",service="real",scope="repository:real/app:pull""#);
        match method {
            _ if !is_allowed => (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response(),
            Method::POST => (StatusCode::ACCEPTED, [("location", "/v2/real/app/upload")]).into_response(),
            _ if uri.path().contains("/blobs/") => "{}".into_response(),
            _ => {
                let manifest = json!({"layers": [{"mediaType": "application/wasm", "size": 2, "digest": DIGEST}]});
                ([("docker-content-digest", DIGEST)], manifest.to_string()).into_response()
            }
        }
    };
    serve(Router::new().route("/token", any(token)).fallback(repository)).await
}

#[tokio::test]
async fn a_host_that_a_registry_redirects_to_gets_its_own_login_and_no_other() {
    let real = token_registry().await;
    let target = real.clone();
    // It wants a password of its own before it redirects for `guarded`.
    let front = serve(Router::new().fallback(async move |uri: Uri, headers: HeaderMap| {
        let (name, rest) = uri.path().strip_prefix("/v2/").unwrap().split_once('/').unwrap();
        match name == "guarded" && authorization(&headers) != "Basic ZnJvbnQ6cHc=" {
            true => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=front")]).into_response(),
            false => Redirect::temporary(&format!("http://{target}/v2/real/app/{rest}")).into_response(),
        }
    }))
    .await;
    let [of_front, of_real] =
        [("front", "pw"), ("me", "secret")].map(|(name, it)| json!({"username": name, "password": it}));
    let (one, both) =
        (keyring(json!({&front: of_front})), keyring(json!({&front: of_front, format!("{real}/real"): of_real})));
    let denied = format!("a login for {real}, to which the registry redirects");
    for name in ["open", "guarded"] {
        for (tag, keyring, expected) in [("public", &one, "{}"), ("v1", &both, "{}"), ("v1", &one, &denied)] {
            let image: Reference = format!("{front}/{name}:{tag}").parse().unwrap();
            let (registries, logins) = (Registries::unrestricted(), keyring.logins(&image));
            let outcome = match tag {
                "public" => registries.component_digest(&image, &logins).await.map(|it| it.replace(DIGEST, "{}")),
                _ => registries.component(&image, &logins).await.map(|bytes| String::from_utf8(bytes).unwrap()),
            };
            let outcome = outcome.unwrap_or_else(|error| format!("{error:#}"));
            assert!(outcome.ends_with(expected), "{image}: {outcome}");
        }
    }
}

#[tokio::test]
async fn a_push_exchanges_an_identity_token() {
    let image: Reference = format!("{}/real/app:v1", token_registry().await).parse().unwrap();
    let push =
        async |login| Registries::unrestricted().push(&image, Some(&login), b"{}".into(), &Interfaces::default()).await;
    push(Login::from_identity_token("a+b=".into())).await.unwrap();
    push(Login::new("me".into(), "secret".into())).await.unwrap();
    let error = push(Login::from_identity_token("expired".into())).await.unwrap_err();
    assert!(error.to_string().starts_with("access is denied"), "{error}");
}

#[tokio::test]
async fn a_login_that_is_told_of_no_such_image_is_followed_by_the_next() {
    let manifest = async |headers: HeaderMap| match authorization(&headers) {
        "" => (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=test")]).into_response(),
        BASIC => [("docker-content-digest", DIGEST)].into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    };
    let host = serve(Router::new().route("/v2/app/manifests/v1", get(manifest))).await;
    let (specific, other) = (format!("{host}/app"), json!({"username": "other", "password": "secret"}));
    let both = keyring(json!({&specific: other, &host: {"username": "me", "password": "secret"}}));
    assert_eq!(digest(&host, "app", &both).await.as_deref(), Ok(DIGEST));
    let error = digest(&host, "app", &keyring(json!({specific: other}))).await.unwrap_err();
    assert!(error.starts_with("the registry has no such image"), "{error}");
}
